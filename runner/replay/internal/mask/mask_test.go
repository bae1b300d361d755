package mask

import "testing"

func TestMasking(t *testing.T) {
	var masker Masker
	for name, value := range map[string]string{
		"DB_PASSWORD": "correct horse", "WANDB_API_KEY": "0123abcd", "DATABASE_URL": "postgres://me:sesame@db/x", "apiToken": "line one\nline two",
		"MAX_TOKENS": "4096", "TOKENIZERS_PARALLELISM": "false", "TOKEN_FILE": "/run/token", "USE_AUTH": "true", "MODEL": "resnet",
	} {
		masker.AddVariable(name, value)
	}
	const harmless = "4096 false /run/token true resnet max_tokens=2048 loss=0.52 https://example.com:443/a"
	for text, want := range map[string]string{
		"using correct horse and 0123abcd":    "using *** and ***",
		"the word is sesame; line two":        "the word is ***; ***",
		"AWS_SECRET_ACCESS_KEY=unheard-of x":  "AWS_SECRET_ACCESS_KEY=*** x",
		`{"password": "unheard-of"}`:          `{"password": "***"}`,
		"redis://:unheard-of@cache":           "redis://:***@cache",
		"Authorization: Bearer unheard-of":    "Authorization: Bearer ***",
		"got hf_aaaaaaaaaaaaaaaaaaaaaaaa now": "got *** now",
		harmless:                              harmless,
	} {
		if got := masker.All()(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
