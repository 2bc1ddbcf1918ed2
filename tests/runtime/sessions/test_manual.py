from tests.product.test_manual import blocks
from tests.project import events

PAGE = "docs/sessions.md"


def test_the_examples_in_their_order(project, capsys):
    project.source(*blocks(PAGE, "touba"))
    project.bind("ReadMail", body='return "Refund me."')
    project.bind("Refund")
    project.save()
    names = {}
    exec("".join(blocks(PAGE, "python")), names)
    assert (capsys.readouterr().out, len(project.calls("Refund"))) == ("Refund me.\n", 1)
    assert len(events(names["again"], "human_approval_requested")) == 3
