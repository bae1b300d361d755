package dump

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
)

const testLimit = 1 << 20

func zipped(text string) string {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return buffer.String()
}

func archive(content string, names ...string) string {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, name := range names {
		_ = writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
		_, _ = writer.Write([]byte(content))
	}
	_ = writer.Close()
	return buffer.String()
}

func TestLimits(t *testing.T) {
	large := strings.Repeat("step\n", testLimit/8)
	aliases := "- a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 5; i++ {
		aliases += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for name, c := range map[string]struct{ text, want string }{
		"a stream":             {large + large, "512 MiB"},
		"once unzipped":        {zipped(large + large), "512 MiB"},
		"entries together":     {archive(zipped(large), "a.log.gz", "b.log.gz"), "512 MiB"},
		"entries not read":     {zipped(archive(large, ".a", ".b")), "512 MiB"},
		"archives in archives": {zipped(zipped(zipped(zipped(zipped("x"))))), "limit of 4 levels"},
		"nesting":              {strings.Repeat("[", 200) + strings.Repeat("]", 200), "limit of 100 levels"},
		"aliases in all items": {"items:\n" + strings.Repeat(aliases, 10), "aliases expand"},
		"a zip":                {"PK\x03\x04", "unpack it"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read("-", strings.NewReader(c.text), testLimit)
			if err == nil || exitcode.Of(err) != exitcode.BadInput || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want a refusal with %q", err, c.want)
			}
		})
	}
}

func TestNothingOutsideIsRead(t *testing.T) {
	dir := t.TempDir()
	inner := filepath.Join(dir, "dump")
	for _, err := range []error{
		os.Mkdir(inner, 0o755),
		os.WriteFile(filepath.Join(dir, "private"), []byte("private"), 0o644),
		os.Symlink("../private", filepath.Join(inner, "a-worker-0.log")),
		os.WriteFile(filepath.Join(inner, "more.tar"), []byte(archive("text", "../a-worker-1.log", "/a-worker-2.log", "a-worker-3.log")), 0o644),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	d, err := Read(inner, nil)
	if err != nil {
		t.Fatal(err)
	}
	if len(d.Logs) != 1 || d.Logs[0].Source.File != "a-worker-3.log" || len(d.Problems) != 3 {
		t.Errorf("got the logs %v and the problems %q, want one log and three problems", d.Logs, d.Problems)
	}
}
