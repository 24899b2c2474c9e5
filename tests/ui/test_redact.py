import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.core.redact import MASK, redact

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zx81kQ0pLm47Vb2nRt65Yw93Hd10Fg"
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0." + BODY

PREFIXES = "sk- sk-ant-api03- sk-proj- ghp_ github_pat_ glpat- xoxb- AIza hf_ npm_ sk_live_ gsk_"
TOKENS = [prefix + BODY for prefix in PREFIXES.split()]
TOKENS += ["AKIA" + "ABCDEFGH23456789", "sk-" + "a" * 30, JWT]


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("around", ["{}", "use {} here", '"a\\n{}"', "\x1b[31m{}\x1b[0m", "x=({})"])
def test_a_token_is_removed_wherever_it_stands(token, around):
    assert redact(around.format(token)) == around.format(MASK)


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("postgresql://app:{}@db:5432/app", "hunter2"),
        ("redis://:{}@cache", "p@ss:word"),
        ("git clone https://{}@example.com/a.git", BODY),
        ("https://example.com/v1?key={}&alt=sse", BODY),
        ("https://example.com/o?X-Amz-Signature={}", BODY),
        ("https://hooks.slack.com/services/{}", f"T000/B000/{BODY}"),
        ("curl -H 'Authorization: Bearer {}' example.com", "letmein"),
        ('{{"authorization": "Basic {}"}}', "dXNlcjpwYXNz"),
        ("Authorization: {}", BODY),
        ("x-api-key: {}", BODY),
        ("Cookie: session={}", BODY),
        ("curl -u admin:{} example.com", "hunter2"),
        ("aider --api-key {} --yes", "openai=abc"),
        ("aider --openai-api-key={} --yes", "abcdef"),
        ("tool --password '{}' go", "two words"),
        ("DB_PASSWORD={} make test", "swordfish"),
        ("export GITHUB_TOKEN={}", "abcdef"),
        ("AWS_SECRET_ACCESS_KEY={}", f"{BODY}/K7+x"),
        ("aws_secret_access_key = {}", f"{BODY}/K7+x"),
        ("SECRET_KEY_BASE={}", BODY),
        ("STRIPE_KEY={}\r\n", BODY),
        ("host=db password={} user=app", "swordfish"),
        ("  password: {}", "hunter2"),
        ("  password: {}", "my_super_secret"),
        ("Server=db;Password={};", "supersecret"),
        ("DB_PASSWORD={}", "a(b),c]d"),
        ('password: str = "{}"', "correct horse"),
        ('{{"apiKey": "{}", "n": 1}}', BODY),
        ('{{\\"client_secret\\": \\"{}\\"}}', BODY),
        ("os.environ['API_TOKEN'] = '{}'", BODY),
        ('key: "password={}"', "hunter2"),
        ("//registry.example.com/:_authToken={}", BODY),
    ],
)
def test_a_secret_is_known_by_its_place(around, secret):
    assert redact(around.format(secret)) == around.format(MASK)


@pytest.mark.parametrize("ending", ["\n-----END RSA PRIVATE KEY-----\nafter", ""])
def test_a_private_key_goes_even_when_cut_off_and_keeps_its_lines(ending):
    begin = "-----BEGIN RSA " + "PRIVATE KEY-----"
    assert redact(f"{begin}\n{BODY}+/\n{BODY}=={ending}") == f"{begin}\n{MASK}\n{MASK}{ending}"


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "id 123e4567-e89b-12d3-a456-426614174000",
        "integrity sha512-Zx81kQ0pLm47Vb2nRt65Yw93Hd10FgZx81kQ0pLm47Vb2nRt65Yw93Hd10Fg==",
        "FAILED tests/test_token.py::test_api_key_is_refused_after_30_days - KeyError: 'token'",
        "tests/auth::test_password_reset PASSED",
        "src/auth/secret.py:12: in check_password",
        "--- PASS: TestToken (0.00s)",
        "docs/task-runner-configuration-2024.md disk-usage-report-2024-01",
        "pip install sk-learn-compatible-estimators",
        "hf_hub_download_with_retries(npm_config_registry)",
        "max_tokens=4096 --max-tokens 4096 --token-file secrets/token.txt",
        "sorted(rows, key=len); cache_key = 'users-2024-v10'",
        "token = request.headers.get('x')",
        "login(user, password=password, token=self.token)",
        "def login(password: str, token: Optional[str] = None):",
        "password = stored_password",
        "urn:ietf:params:oauth:grant-type:device_code",
        ":param password: The password to try.",
        'check(input("Password: "), user)',
        "if password == expected: return",
        'password = os.environ["PASSWORD"]',
        'API_KEY=$API_KEY TOKEN="${TOKEN}" token: ${{ secrets.TOKEN }}',
        "curl -H 'Authorization: Bearer $TOKEN' http://localhost:8080/a@b",
        "SyntaxError: Unexpected token: else",
        "the bearer authentication scheme",
        "PWD=/home/me/project PASSWORD_FILE=/run/secrets/db",
        "ssh://git@example.com:22/a.git",
        "docker run -u 1000:1000 image",
        "-----BEGIN PUBLIC KEY-----\nZx81kQ0pLm47\n-----END PUBLIC KEY-----",
    ],
)
def test_look_alikes_are_left_alone(text):
    assert redact(text) == text


PIECES = ["token", "PASSWORD", "=", ": ", '"', "'", "\n", " ", "://", "@", "--", "sk-", BODY, "\\"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_lines_are_never_joined(text):
    assert redact(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "unit", ["eyJ-", "sk-", "://a:", "key=", "key='", "key:\"key:'", "--a", "?a"]
)
def test_a_long_run_of_near_misses_comes_back(unit):
    """Quadratic work on this much would run into the suite's time limit."""
    assert redact(unit * (200_000 // len(unit)) + " token=" + BODY).count(BODY) == 0
