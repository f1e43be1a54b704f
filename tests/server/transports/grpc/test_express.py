import threading

import grpc

from neurond.v1.service_pb2 import PredictRequest, PredictResponse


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
