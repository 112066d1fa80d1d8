"""What a browser does with the console's forms, without the time that one takes."""

import html
import re

import httpx

from tests.federation import WAIT

COLUMN = '"><script>alert(1)</script>'
LEVEL = "<img src=x onerror='alert(2)'>"


class Visitor(httpx.Client):
    def __init__(self, url, verify=False):
        super().__init__(
            base_url=f"{url}/console",
            follow_redirects=True,
            timeout=WAIT,
            trust_env=False,
            verify=verify,
        )

    def sign_in(self, token, headers=None, **fields):
        return self.submit("/sign-in", headers, token=token, **fields)

    def submit(self, path, headers=None, **fields):
        proof = {"proof": hidden(self.get("/sign-in"))["proof"]}
        return self.post(path, data=proof | fields, headers=headers)


def hidden(response):
    fields = {}
    for name, value in re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', response.text, re.S):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields | {"proof": fields["proof"][0]}


def words(response):
    """The page as it reads."""
    body = response.text.partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def study_id(response):
    assert response.status_code == 200, words(response)
    return response.url.path.removeprefix("/console/studies/")
