"""`unity-ggml serve`: one model behind LibreTranslate's and OpenAI's HTTP interfaces.

A request passes `gate`, is read by `libretranslate`, `openai_audio` or `page`, and is run by
`service`. Only `settings` may be imported without the extra `[serve]`.
"""
