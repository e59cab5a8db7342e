"""A private certificate authority, as a plain `openssl req -x509` makes it: without key usage."""

import ssl
import subprocess


def create_certificates(directory):
    """Writes ca.pem, and cert.pem and key.pem for 127.0.0.1. Returns a server's context."""
    request = "openssl req -x509 -config /dev/null -newkey ed25519 -noenc"
    for arguments in (
        "-subj /CN=authority -keyout ca-key.pem -out ca.pem -addext basicConstraints=CA:TRUE",
        "-subj /CN=server -keyout key.pem -out cert.pem -addext subjectAltName=IP:127.0.0.1 "
        "-CA ca.pem -CAkey ca-key.pem",
    ):
        command = f"{request} {arguments}".split()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "cert.pem", directory / "key.pem")
    context.load_verify_locations(directory / "ca.pem")
    return context
