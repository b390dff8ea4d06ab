"""`python -m train_grpo.check`."""

from train_grpo.check import check


def test_the_gpu_check_passes_in_its_cpu_form(capsys):
    check(cpu=True)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines if "episodes per second" in line] == ["one letter", "reasoning"]
