package dump

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	var prefixed string
	for i := range 101 {
		prefixed += fmt.Sprintf("[pod/p%d/c] x\n", i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"a stream":             {large + large, "512 MiB"},
		"once unzipped":        {zipped(large + large), "512 MiB"},
		"entries together":     {archive(zipped(large), "a.log.gz", "b.log.gz"), "512 MiB"},
		"entries not read":     {zipped(archive(large, ".a", ".b")), "512 MiB"},
		"archives in archives": {zipped(zipped(zipped(zipped(zipped("x"))))), "limit of 4 levels"},
		"nesting":              {strings.Repeat("[", 200) + strings.Repeat("]", 200), "limit of 100 levels"},
		"aliases in all items": {"items:\n" + strings.Repeat(aliases, 10), "aliases expand"},
		"YAML items":           {strings.Repeat("- 1\n", 101), "objects and logs"},
		"JSON items":           {"[" + strings.Repeat("{},", 101) + "{}]", "objects and logs"},
		"JSON values":          {strings.Repeat("{}", 101), "objects and logs"},
		"log files":            {archive("x", slices.Repeat([]string{"a.log"}, 101)...), "objects and logs"},
		"log sections":         {strings.Repeat("==== START logs for a/b ====\n==== END logs for a/b ====\n", 101), "objects and logs"},
		"log prefixes":         {archive(prefixed, "a.log"), "objects and logs"},
		"pods in memory":       {"{kind: Pod, metadata: {name: a-worker-0}, spec: {volumes: [" + strings.Repeat("{},", 10_000) + "]}}", "512 MiB"},
		"aliased text":         {"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 40) + "]", "512 MiB"},
		"a zip":                {"PK\x03\x04", "unpack it"},
	} {
		t.Run(name, func(t *testing.T) {
			left := allowance{text: testLimit, unpacked: testLimit, decoded: testLimit, values: testLimit, parts: 100}
			_, err := read("-", strings.NewReader(c.text), left)
			if err == nil || exitcode.Of(err) != exitcode.BadInput || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want a refusal with %q", err, c.want)
			}
		})
	}
}

func TestOrdinaryPodsAreLimitedByTheirTextAlone(t *testing.T) {
	var text strings.Builder
	for i := range 500 {
		fmt.Fprintf(&text, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a-worker-%d", "namespace": "default", "labels": {"training.kubeflow.org/job-name": "a"}},
"spec": {"containers": [{"name": "tensorflow", "image": "i"}]}, "status": {"phase": "Running", "containerStatuses": [{"name": "tensorflow"}]}}`, i)
	}
	d, err := read("-", strings.NewReader(text.String()), allowance{text: maxBytes, decoded: 0, parts: maxParts})
	if err != nil || len(d.Pods) != 500 {
		t.Fatalf("got %v, want all the pods", err)
	}
}

func TestDamageIsNoReasonToHoldAListToAManifestsLimits(t *testing.T) {
	const pod = `{"kind": "Pod", "metadata": {"name": "a-worker-0"}}`
	// No item after the damage is parsed, which keeps this quick.
	rest := strings.Repeat("["+strings.Repeat("1, ", 1000)+"],\n", 1100)
	d, err := Read("-", strings.NewReader(`{"items": [`+pod+",\n{oops\"},\n"+rest+"]}"))
	if err != nil {
		t.Fatal(err)
	}
	if len(d.Pods) != 1 || len(d.Problems) != 1 || !strings.Contains(d.Problems[0], "<stdin>:2, which is not valid") {
		t.Errorf("got %d pods and the problems %q, want one of each", len(d.Pods), d.Problems)
	}
}

func TestAPodWithTooManyContainersIsMissing(t *testing.T) {
	d, err := Read("-", strings.NewReader("{kind: Pod, metadata: {name: a-worker-0}, status: {containerStatuses: ["+strings.Repeat("{},", 201)+"]}}"))
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"status at <stdin>:1, which is over the limit of 200 containers"}; !slices.Equal(d.Problems, want) {
		t.Errorf("got %q, want %q", d.Problems, want)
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
