import pytest

from mtcnn_data import UserError
from mtcnn_data.core.errors import redact
from mtcnn_data.io import urls


@pytest.mark.parametrize(
    ("typed", "requested"),
    [
        ("http://host/a%20b/", "http://host/a%20b/c%23d%3F"),
        ("https://me:p%40ss@host:8/a b?sig=x%2Fy+z&n=1", "https://host:8/a%20b/c%23d%3F?sig=x%2Fy+z&n=1"),
        ("https://host/refs%2fmain", "https://host/refs%2Fmain/c%23d%3F"),
        ("http://[::1]:8/?token=a/b", "http://[::1]:8/c%23d%3F?token=a/b"),
    ],
)
def test_a_name_can_be_appended_to_a_normal_url(typed, requested):
    url = urls.normal(typed)
    assert urls.normal(url) == url and urls.parent(f"{url}/c#d?") == url
    assert urls.http_address(f"{url}/c#d?") == requested


def test_a_host_is_its_own_parent_and_its_name_holds_no_secret():
    root = urls.normal("http://me:hunter2@host/?token=hunter2")
    assert urls.parent(root) == root and urls.basename(root) == "host"


def test_a_password_that_breaks_the_url_is_not_shown():
    with pytest.raises(UserError, match="%2F") as caught:
        urls.normal("http://me:hunter/2@host/x")
    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see http://me:pw@host/x?secret now", "see http://host/x now"),
        ("'https://host/my set/x?sig=secret' failed", "'https://host/my set/x' failed"),
        ("ftp://me:se/cret@host/x", "ftp://host/x"),
        ("http://?token%3Dsecret@host:80/x", "http://host:80/x"),
        ("http://host:80/me@2x.jpg", "http://host:80/me@2x.jpg"),
        ("s3://bucket/what?/x.jpg and /local/a?b=c", "s3://bucket/what?/x.jpg and /local/a?b=c"),
    ],
)
def test_redaction_cuts_secrets_and_nothing_else(text, shown):
    assert redact(text) == shown
