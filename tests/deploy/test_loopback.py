from fedmolar.deploy.loopback import _environment


def test_hosts_under_a_new_home_still_find_the_users_weights_and_token(monkeypatch, tmp_path):
    for name in ("HF_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", "/home/user")
    monkeypatch.setenv("TORCH_HOME", "/weights")
    found = [_environment(tmp_path)[name] for name in ("HOME", "HF_HOME", "TORCH_HOME")]
    assert found == [str(tmp_path), "/home/user/.cache/huggingface", "/weights"]
