import queue
import threading

import grpc
import pytest

from neurond import Client
from neurond.protocol.server_options import ServerOptions
from neurond.v1.service_pb2 import PredictRequest, PredictResponse
from neurond_server.app.server import Server
from support.operations import plain_channel
from support.servers import wait_for


def test_callers_that_stall_do_not_hold_up_predictions(remote, channel, name):
    remote.create_network(name, "1,1", weights=[([[2]], [0])])
    request, released = (
        PredictRequest(network=name, inputs={"rows": [{"number_value": 1}]}),
        threading.Event(),
    )

    def slowly():
        released.wait()
        yield request.SerializeToString()

    predict = channel.stream_unary("/neurond.v1.NetworkService/Predict", None, PredictResponse.FromString)
    stalled = [predict.future(slowly()) for _ in range(8)]
    try:
        answer = predict(iter([request.SerializeToString()]), timeout=30)
    finally:
        released.set()
    assert answer.predictions.rows[0].values == [2]
    assert [call.code() for call in stalled] == [grpc.StatusCode.OK] * 8


def test_a_call_without_a_request_is_refused(channel):
    with pytest.raises(grpc.RpcError, match="ended without a request"):
        channel.stream_unary("/neurond.v1.NetworkService/Predict")(iter(()), timeout=30)


def test_calls_that_are_cancelled_at_any_moment_leave_the_others_their_answers(remote, stub, name):
    remote.create_network(name, "1,1", weights=[([[2]], [0])])
    calls = []
    for number in range(300):
        request = PredictRequest(network=name, inputs={"rows": [{"number_value": number}]})
        calls.append(stub.Predict.future(request, timeout=30))
        if number % 2 == 0:
            calls[number - number % 14].cancel()
    answers = [call.result().predictions.rows[0].values[0] for call in calls[1::2]]
    assert answers == list(range(2, 600, 4))


@pytest.mark.slow
@pytest.mark.parametrize("grace", [0, 60])
def test_a_stopping_server_waits_for_a_prediction_only_within_its_grace(tmp_path, grace):
    server, requests = Server(ServerOptions(home=tmp_path, workers=0)), queue.Queue()
    address = f"127.0.0.1:{server.grpc.listen('127.0.0.1:0')}"
    server.start()
    try:
        with Client(address) as client, plain_channel(address) as channel:
            client.create_network("net", "1,1", weights=[([[2]], [0])])
            predict = channel.stream_unary("/neurond.v1.NetworkService/Predict")
            call = predict.future(iter(requests.get, None), timeout=60)
            wait_for(lambda: server.grpc._pending._since)
            wait_for_calls = server.grpc.drain(grace)
            if grace:
                requests.put(
                    PredictRequest(network="net", inputs={"rows": [{"number_value": 1}]}).SerializeToString()
                )
                requests.put(None)
                assert PredictResponse.FromString(call.result()).predictions.rows[0].values == [2]
            else:
                assert call.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
        assert wait_for_calls(60) and not server.grpc._pending._since
    finally:
        requests.put(None)
        server.stop()
