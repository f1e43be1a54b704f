"""Predicting and classifying over HTTP."""

from support.samples import as_csv, customers


def test_json_rows_and_a_csv_file_get_the_clients_answers(web, remote, classifier):
    sent = customers(5)
    expected = remote.classify(classifier, sent)
    rows = [
        {"label": label, "probability": max(scores)}
        for label, scores in zip(expected.labels, expected.probabilities, strict=True)
    ]
    path = f"/v1/networks/{classifier}/classify"
    assert web.post(path, json={"rows": sent}).json() == {"version": 1, "rows": rows}
    assert web.post(path, content=as_csv(sent)).json() == {"version": 1, "rows": rows}
