package ssh

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("SSH_AUTH_SOCK", "/agent")
	for text, want := range map[string]Target{
		"ssh://box":                         {Host: "box", Socket: defaultSocket},
		"ssh://me@box:2222":                 {Host: "box", User: "me", Port: 2222, Socket: defaultSocket},
		"ssh://[::1]":                       {Host: "::1", Socket: defaultSocket},
		"ssh://me%40corp@[::1]:22/a%20b:c":  {Host: "::1", User: "me@corp", Port: 22, Socket: "/a b:c"},
		"ssh://box/run/user/10/docker.sock": {Host: "box", Socket: "/run/user/10/docker.sock"},
	} {
		want.Agent = "/agent"
		got, err := Parse(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" || got.String() != text {
			t.Errorf("%s gave %s, %v:\n%s", text, got, err, diff)
		}
	}
	for _, text := range []string{
		"", "box", "tcp://box", "ssh://", "ssh://-oProxyCommand=x", "ssh://-l@box", "ssh://me:secret@box", "ssh://box:0",
		"ssh://box:65536", "ssh://box:port", "ssh://a;b", "ssh://$(a)@box", "ssh://box?x", "ssh://box/a%00", "ssh://::1",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), "write ssh://") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestQuote(t *testing.T) {
	args := []string{"", "plain", "two words", "it's", `"$HOME"`, "`id`", `\`, `\'`, "a\nb", "*", "~", "a=b", "#", "!1", "é\xff", "{a,b}", "-n"}
	out, err := exec.Command("sh", "-c", quote(append([]string{"printf", "%s|"}, args...)...)).Output()
	if want := strings.Join(args, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
