from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from suffice_common import tls
from suffice_common.errors import InvalidConfig


def test_credentials_survive_a_folder_and_keys_are_private(tmp_path):
    tls.Authority.create().save(tmp_path / "ca")
    credentials = tls.Authority.load(tmp_path / "ca").issue("St_Mary.2", "peer")
    credentials.save(tmp_path / "peer")
    assert tls.Credentials.load(tmp_path / "peer") == credentials
    assert credentials.identity == tls.Identity("St_Mary.2", "peer")
    assert "PRIVATE" not in repr(credentials)
    for key in "ca/ca-key.pem", "peer/key.pem":
        assert (tmp_path / key).stat().st_mode & 0o777 == 0o600


def test_certificates_pass_a_strict_verifier():
    credentials = tls.Authority.create().issue("a" * 63, "peer")
    ca, leaf = map(x509.load_pem_x509_certificate, (credentials.ca, credentials.certificate))
    policy = PolicyBuilder().store(Store([ca]))
    verifier = policy.build_server_verifier(x509.DNSName(credentials.identity.host))
    assert verifier.verify(leaf, []) == [leaf, ca]


@pytest.mark.parametrize("file", ["ca.pem", "cert.pem", "key.pem"])
def test_a_damaged_or_missing_file_is_named(tmp_path, file):
    tls.Authority.create().issue("bank", "peer").save(tmp_path)
    (tmp_path / file).write_text("nonsense")
    with pytest.raises(InvalidConfig, match=f"{file} is not"):
        tls.Credentials.load(tmp_path)
    (tmp_path / file).unlink()
    with pytest.raises(InvalidConfig, match=f"cannot read .*{file}"):
        tls.Credentials.load(tmp_path)


def test_another_certificates_key_is_named(tmp_path):
    authority = tls.Authority.create()
    authority.issue("bank", "peer").save(tmp_path)
    (tmp_path / "key.pem").write_bytes(authority.issue("bank", "peer").key)
    with pytest.raises(InvalidConfig, match="is not the key of"):
        tls.Credentials.load(tmp_path)


def test_an_expired_certificate_is_named(monkeypatch):
    monkeypatch.setattr(tls, "CERTIFICATE_LIFETIME", timedelta(minutes=-1))
    with pytest.raises(InvalidConfig, match="correct the clock"):
        tls.Authority.create().issue("bank", "peer").check_dates()
