package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfrun/tfrun/store"
)

// Each directory under testdata is a state directory as a release left it,
// beside what that release printed of it. None is ever made anew.
func TestWhatAReleaseStoredOpensWhole(t *testing.T) {
	fixtures, err := filepath.Glob("testdata/format-*")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			printed := func(name string) string {
				data, err := os.ReadFile(filepath.Join(fixture, "printed", name))
				must(err)
				return string(data)
			}
			dir := t.TempDir()
			must(os.CopyFS(dir, os.DirFS(filepath.Join(fixture, "state"))))
			r, err := New(dir)
			must(err)
			must(r.Recover())
			objects, err := r.List(true)
			must(err)
			wantSuperset(t, map[string]any{"items": objects}, printed("ps.json"))

			for _, o := range objects {
				id := o.Metadata.UID
				var events []store.Event
				must(r.Follow(context.Background(), id, Watch{Event: func(e store.Event) { events = append(events, e) }}))
				wantSuperset(t, events, "["+strings.ReplaceAll(strings.TrimSpace(printed(id+".events.jsonl")), "\n", ",")+"]")
				for _, replica := range o.Status.Replicas {
					var log strings.Builder
					must(r.Follow(context.Background(), id, Watch{Filter: Filter{Replica: replica.Name}, Output: func(o Output) { log.Write(o.Text) }}))
					if diff := cmp.Diff(printed(fmt.Sprintf("%s.%s.log", id, replica.Name)), log.String()); diff != "" {
						t.Errorf("the log of %s (-want +got):\n%s", replica.Name, diff)
					}
				}
			}
			must(r.Remove(context.Background(), objects[0].Metadata.UID))
		})
	}
}

// wantSuperset allows for the fields that later releases add.
func wantSuperset(t *testing.T, value any, wantJSON string) {
	t.Helper()
	var got, want any
	data, _ := json.Marshal(value)
	if json.Unmarshal(data, &got) != nil || json.Unmarshal([]byte(wantJSON), &want) != nil {
		t.Fatalf("not JSON: %s", wantJSON)
	}
	added := cmp.FilterPath(func(path cmp.Path) bool {
		entry, inMap := path.Last().(cmp.MapIndex)
		if !inMap {
			return false
		}
		old, _ := entry.Values()
		return !old.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(want, got, added); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
