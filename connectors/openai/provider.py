from ferrule.core import Auth, Info, Provider, Request, presets

provider = Provider(
    name="openai",
    meta=Info(
        display_name="OpenAI",
        summary="Language models: chat completions and text embeddings.",
        docs_url="https://platform.openai.com/docs/api-reference",
        categories=["language-models"],
        notes=[
            "Under a budget, a model must have a price. Its units are MODEL/input-token and so on."
        ],
    ),
    request=Request(method="POST", base_url="https://api.openai.com/v1", timeout_ms=600_000),
    auth=Auth(inject=presets.auth.bearer()),
)
