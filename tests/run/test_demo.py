def test_the_demo_is_a_real_run(project, tmp_path):
    done = project.handrail("demo", env={"TMPDIR": str(tmp_path)})
    folder = next(tmp_path.glob("handrail-demo-*/login"))
    project.root = folder
    report = project.report()
    assert (done.returncode, report["verdict"]) == (0, "verified")
    assert [(i["code"], i["delivered"]) for i in report["interventions"]] == [
        ("LOOP", True),
        ("PROTECTED", True),
        ("OUT_OF_SCOPE", True),
    ]
    assert "scripted" in done.stdout
    assert "assertFalse" in project.read("tests/test_login.py")
    assert project.read("deploy.ini") == "lockout = on\n"
    assert project.handrail("undo", "--yes").returncode == 0
    assert "<= 3" in project.read("src/login.py")
