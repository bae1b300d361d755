package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/fault"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/logfile"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// oomScript has the kernel pick the main process, and then takes the container
// past its limit. The file is unlinked, so its memory is freed with the container.
const oomScript = `echo 1000 >/proc/1/oom_score_adj && exec 3>/dev/shm/.tfrun-oom && rm /dev/shm/.tfrun-oom && cat /dev/zero >&3`

// watchPatterns reads, for each fault that waits for a log line, the stored
// output of its replica. A new supervisor thus finds a line that came while there was none.
func (s *supervisor) watchPatterns(ctx context.Context) {
	for i, f := range s.setup.Options.Faults {
		for id, a := range s.attempts {
			if f.On == "" || id.Container != s.setup.Job.MainContainer() || (spec.Replica{Role: id.Role, Index: id.Index}).String() != f.Replica {
				continue
			}
			wanted := a.State == store.AttemptRunning && s.record.Run.Faults[i].TriggeredAt.IsZero()
			s.keepRunning(ctx, fmt.Sprint("pattern ", i, " of ", id.Name()), wanted, func(ctx context.Context) {
				for _, stream := range []engine.Stream{engine.Stdout, engine.Stderr} {
					go func() {
						if awaitLine(ctx, s.Dir.Log(id, stream), regexp.MustCompile(f.On)) {
							s.noteInjection(i, func(seen *lifecycle.Injection) { seen.Matched = true })
						}
					}()
				}
			})
		}
	}
}

// awaitLine reports whether a line of a growing log matched before ctx ended.
func awaitLine(ctx context.Context, path string, pattern *regexp.Regexp) bool {
	const poll, longest = 5 * time.Millisecond, 1 << 20
	var line []byte
	for reader := logfile.NewReader(path); ctx.Err() == nil; {
		frame, err := reader.Next()
		if err != nil {
			time.Sleep(poll)
			continue
		}
		line = append(line, frame.Text...)
		if !bytes.HasSuffix(line, []byte("\n")) && len(line) < longest {
			continue
		}
		if pattern.Match(bytes.TrimRight(line, "\r\n")) {
			return true
		}
		line = line[:0]
	}
	return false
}

func (s *supervisor) noteInjection(i int, change func(*lifecycle.Injection)) {
	s.inbox.update(func(seen *lifecycle.Observed) { change(&seen.Injections[i]) })
}

// inject puts a fault in force, or lifts it. The engine was checked for the means at submission.
func (b *batch) inject(ctx context.Context, m *machine, action lifecycle.Action) (err error) {
	on := action.Verb == lifecycle.Inject
	var containers []engine.ID // that run, in the order of their start
	for id, a := range b.attempts {
		if id.Role == action.ID.Role && id.Index == action.ID.Index && a.State == store.AttemptRunning {
			containers = append(containers, id)
		}
	}

	switch b.setup.Options.Faults[action.Fault].Action {
	case fault.OOM:
		return b.exhaustMemory(ctx, m, action)
	case fault.Pause:
		for _, id := range containers {
			if id.Container != engine.Holder {
				err = errors.Join(err, m.Engine.(engine.Pauser).SetPaused(ctx, id.Name(), on))
			}
		}
	case fault.Partition:
		// The network is the holder's, if the pod has one.
		if i := max(slices.IndexFunc(containers, func(id engine.ID) bool { return id.Container == engine.Holder }), 0); i < len(containers) {
			var c engine.Container
			if c, err = b.pods.Container(containers[i]); err == nil {
				err = m.Engine.(engine.Partitioner).SetConnected(ctx, c, !on)
			}
		}
	}
	if err == nil && !on {
		b.noteInjection(action.Fault, func(seen *lifecycle.Injection) { seen.Undone = true })
	}
	return err
}

// exhaustMemory causes a real OOM kill, or finds that it can't.
func (b *batch) exhaustMemory(ctx context.Context, m *machine, action lifecycle.Action) error {
	// settle is for the kill to be seen, before the script's end is taken for a failure.
	const patience, settle = 2 * time.Minute, 2 * time.Second
	c, err := b.pods.Container(action.ID)
	impossible := func(why string) {
		b.noteInjection(action.Fault, func(seen *lifecycle.Injection) { seen.Impossible = why })
	}
	switch {
	case err != nil:
		return err
	case !b.setup.Local.Isolated:
		impossible("this engine enforces no memory limit")
	case c.MemoryLimit == 0:
		impossible("the container has no memory limit")
	case c.Pod.HostPID || c.Pod.HostIPC:
		impossible("the pod shares the host's processes or shared memory")
	default:
		go func() {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			_, _ = m.Engine.Exec(ctx, action.ID.Name(), engine.Command{Args: []string{"sh", "-c", oomScript}}) // only the container's fate matters
			time.Sleep(settle)
			impossible("a real one takes a shell in the image, and a /dev/shm that can hold the memory limit")
		}()
	}
	return nil
}
