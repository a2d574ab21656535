"""Who says what and when in a recording, from its subtitles or from Whisper."""

DEFAULT_WHISPER = "openai/whisper-small"
