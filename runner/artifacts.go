package runner

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/store"
)

// Artifacts is a directory that gets a run's report, for a CI system to keep.
// Each file is replaced whole, so a kill never leaves half of one.
type Artifacts string

// WriteStatus writes status.json alone, which is quick.
func (r *Runner) WriteStatus(id string, dir Artifacts) error {
	object, err := r.Get(id)
	if err != nil {
		return err
	}
	return dir.writeJSON("status.json", object)
}

// WriteArtifacts writes status.json first, then events.jsonl, junit.xml and logs/.
func (r *Runner) WriteArtifacts(ctx context.Context, id string, dir Artifacts) error {
	run, err := r.load(id)
	if err == nil {
		err = r.WriteStatus(id, dir)
	}
	if err != nil {
		return err
	}
	errs := []error{
		dir.write("events.jsonl", func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			return r.Follow(ctx, id, Watch{Event: func(e store.Event) { _ = encoder.Encode(e) }}) // w keeps its error
		}),
		dir.write("junit.xml", r.junit(run).write),
		dir.make("logs"),
	}
	for _, replica := range run.Replicas {
		var containers []string
		for _, a := range replica.Attempts {
			if a.Started() && a.Container != engine.Holder && !slices.Contains(containers, a.Container) {
				containers = append(containers, a.Container)
			}
		}
		for _, container := range containers {
			name := replica.Name()
			if container != run.setup.Job.MainContainer() {
				name += "." + container
			}
			errs = append(errs, dir.write(filepath.Join("logs", name+".log"), func(w io.Writer) error {
				logs, err := newLogMerger(r.home.Dir, run, Filter{Replica: replica.Name(), Container: container}, false)
				if err != nil {
					return err
				}
				logs.add(run)
				return logs.drain(ctx, run.logsUntil(), func(o Output) { _, _ = w.Write(o.Text) })
			}))
		}
	}
	return errors.Join(errs...)
}

// WriteRefusal reports a job that never became a run.
func (dir Artifacts) WriteRefusal(refusal Refusal) error {
	suite := junitSuite{Name: "tfrun"}
	suite.add(junitCase{Name: "submit", Class: "tfrun", Error: &junitNote{Message: refusal.Error.Message}})
	return errors.Join(dir.writeJSON("status.json", refusal), dir.write("junit.xml", suite.write))
}

func (dir Artifacts) writeJSON(name string, value any) error {
	return dir.write(name, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

func (dir Artifacts) make(subdir string) error {
	if err := os.MkdirAll(filepath.Join(string(dir), subdir), 0o777); err != nil {
		return fmt.Errorf("--artifacts: %w", err)
	}
	return nil
}

func (dir Artifacts) write(name string, content func(io.Writer) error) error {
	if err := dir.make(filepath.Dir(name)); err != nil {
		return err
	}
	path := filepath.Join(string(dir), name)
	draft := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	file, err := os.Create(draft)
	if err == nil {
		defer os.Remove(draft)
		buffered := bufio.NewWriter(file)
		err = errors.Join(content(buffered), buffered.Flush(), file.Close())
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return fmt.Errorf("--artifacts: %w", err)
	}
	return nil
}
