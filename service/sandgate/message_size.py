"""The largest gRPC message, on which the service, its replicas and its clients agree."""

MESSAGE_MIB = 128
MESSAGE_OPTIONS = [
    ("grpc.max_receive_message_length", MESSAGE_MIB << 20),
    ("grpc.max_send_message_length", MESSAGE_MIB << 20),
]
