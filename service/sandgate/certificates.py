"""How this process verifies the certificates of the servers that it connects to."""

import ssl


def accept_private_authorities() -> None:
    """Verifies as curl, kubectl and the `docker` command do, in every TLS context made from now on.

    Python's default, VERIFY_X509_STRICT, rejects an authority without the key usage or key
    identifier extension, such as one from a plain `openssl req -x509`. The chain, the dates and the
    host name are verified without it. The flag is masked on the class, since the Kubernetes client,
    the model hub's client and others build their own contexts and accept none.
    """
    attribute = vars(ssl.SSLContext)["verify_flags"]

    def set_verify_flags(context: ssl.SSLContext, flags: int) -> None:
        attribute.fset(context, flags & ~ssl.VERIFY_X509_STRICT)

    ssl.SSLContext.verify_flags = attribute.setter(set_verify_flags)
