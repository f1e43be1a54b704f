"""A gRPC server that answers every call with nothing: the floor under any Python service."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

if __name__ == "__main__":
    methods = {
        "Call": grpc.unary_unary_rpc_method_handler(lambda request, _: b""),
        "Stream": grpc.stream_stream_rpc_method_handler(lambda requests, _: (b"" for _ in requests)),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("Echo", methods)])
    server.add_insecure_port(sys.argv[1])
    server.start()
    print("serving", flush=True)
    server.wait_for_termination()
