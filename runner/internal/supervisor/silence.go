package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/store"
)

// longSilence is above the time that a framework takes to load and find its peers.
const longSilence = 30 * time.Second

// silence tracks for how long no replica has printed anything.
type silence struct {
	frames atomic.Int64 // counted by the goroutines that store logs

	counted int64
	since   time.Time
	// explained is the admission for which it has been reported.
	explained time.Time
}

// explainSilence says once which replicas have exited or aren't listening. A
// framework that misses a peer waits for it without a word.
func (s *supervisor) explainSilence(ctx context.Context) {
	run, quiet := s.record.Run, &s.silence
	// The replicas of a machine that doesn't answer may well be printing.
	audible := (run.Phase == store.Running || run.Phase == store.Restarting) && run.Verdict == nil &&
		!slices.ContainsFunc(s.machines, func(m *machine) bool { return s.holds(m) && !m.answers() })
	if frames := quiet.frames.Load(); frames != quiet.counted || quiet.since.IsZero() || !audible {
		quiet.counted, quiet.since = frames, time.Now()
	}
	if time.Since(quiet.since) < longSilence || quiet.explained.Equal(run.AdmittedAt) || len(s.record.Replicas) < 2 {
		return
	}
	quiet.explained = run.AdmittedAt

	found := silentReplicas{spread: slices.ContainsFunc(s.record.Replicas, func(r store.Replica) bool { return r.Machine != s.record.Replicas[0].Machine })}
	var checks []func()
	tables := map[string]map[int]bool{} // of listening ports, by network
	for _, r := range s.record.Replicas {
		id, running := s.runningMain(&r)
		switch {
		case r.Phase == store.ReplicaSucceeded || r.Phase == store.ReplicaFailed:
			found.exited = append(found.exited, r.Name())
		case !running:
			found.absent = append(found.absent, r.Name())
		case s.setup.Job.Listens(r.Role, r.Index):
			m, port, network := s.machineOf(id), cmp.Or(r.Port, s.setup.Job.Port(r.Role)), r.Name()
			if r.Port != 0 {
				network = r.Machine
			}
			checks = append(checks, func() {
				if _, read := tables[network]; !read {
					tables[network] = listeningPorts(ctx, m.Conn, id.Name(), r.Port != 0)
				}
				if tables[network] != nil && !tables[network][port] {
					found.deaf = append(found.deaf, fmt.Sprintf("%s (port %d)", r.Name(), port))
				}
			})
		}
	}
	go func() {
		for _, check := range checks {
			check()
		}
		s.inbox.addEvent(found.event())
	}()
}

func (s *supervisor) runningMain(r *store.Replica) (engine.ID, bool) {
	i := slices.IndexFunc(r.Attempts, func(a store.Attempt) bool {
		return a.Container == s.setup.Job.MainContainer() && a.State == store.AttemptRunning
	})
	if i < 0 || r.Phase != store.ReplicaRunning {
		return engine.ID{}, false
	}
	return lifecycle.AttemptID(s.id, r, &r.Attempts[i]), true
}

// listeningPorts is nil if they can't be found out, as in an image with no shell.
func listeningPorts(ctx context.Context, conn *node.Conn, container string, hostNetwork bool) map[int]bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var table bytes.Buffer
	if hostNetwork && conn.Remote() {
		out, _ := conn.Shell(ctx, node.SocketTable...)
		table.Write(out)
	} else if code, err := conn.Engine.Exec(ctx, container, engine.Command{Args: node.SocketTable, Stdout: &table}); err != nil || code != 0 {
		return nil
	}
	if table.Len() == 0 {
		return nil
	}
	_, listening := node.ParseSockets(table.Bytes())
	return listening
}

type silentReplicas struct {
	exited, absent, deaf []string
	// spread says that they are on several machines.
	spread bool
}

func (found silentReplicas) event() store.Event {
	const most = 8
	event := store.Event{Reason: "Silent", Message: fmt.Sprintf("no replica has printed anything for %s.", longSilence)}
	for i, names := range [][]string{found.exited, found.absent, found.deaf} {
		if len(names) > most {
			names = append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
		}
		if len(names) > 0 {
			event.Message += fmt.Sprintf(" %s: %s.", []string{"Exited", "Not running", "Not listening"}[i], strings.Join(names, ", "))
			event.Warning = true
		}
	}
	if !event.Warning {
		event.Message += " All are still running."
	}
	// The check before the start can't tell such a firewall from a port that isn't open yet.
	if found.spread && !event.Warning {
		event.Message += fmt.Sprintf(" If they hang, see whether a firewall rejects TCP ports %d to %d between the nodes.", node.FirstPort, node.LastPort)
	}
	return event
}
