from touba.documents.json_text import parse_document


def test_a_fault_is_reported_with_less_stack_than_the_document_needs():
    text = f'{{"deep": {"[" * 700}{"]" * 700}, "wrong": 1}}'
    document = parse_document(text, "a.json", code="AirInvalid")

    def from_depth(frames):
        return (
            from_depth(frames - 1)
            if frames
            else document.diagnostic("AirInvalid", ("wrong",), "no")
        )

    assert from_depth(400).message == "$.wrong: no"
