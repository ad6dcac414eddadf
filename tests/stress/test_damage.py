from tests.stress.damage import run


def test_no_damaged_certificate_proves_a_false_instance():
    objections = run(trials=100, seeds=[1])
    assert objections[None] == 0
    assert objections["the bounds do not close a branch"] > 10, "the damage must leave many certificates readable"
