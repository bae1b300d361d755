package docker

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const oomLag = 250 * time.Millisecond

// observations is what a handle remembers between calls of List.
type observations struct {
	// listing admits one List at a time, and guards the fields up to mu.
	listing sync.Mutex
	runs    map[string]map[string]observed // by run, then container id

	mu      sync.Mutex
	stale   map[string]bool   // by container name
	signals map[string][]kill // by container id
}

// observed is the result of inspecting a container.
type observed struct {
	engine.Status
	id          string
	dockerState string // the result holds while Docker's list gives this state
	stopSignal  string
	messagePath string
}

// recheck has the next List inspect a container again. A start that fails
// changes nothing that Docker's list shows.
func (o *observations) recheck(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stale == nil {
		o.stale = map[string]bool{}
	}
	o.stale[name] = true
}

// forgetStale drops the results that recheck has put in doubt.
func (o *observations) forgetStale() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, run := range o.runs {
		for id, c := range run {
			if o.stale[c.Name] && c.State == engine.Created {
				delete(run, id)
			}
		}
	}
	clear(o.stale)
}

// List reports a run's containers, by name. When nothing has changed it makes two requests.
func (e *Engine) List(ctx context.Context, run string) (_ engine.Snapshot, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	e.seen.listing.Lock()
	defer e.seen.listing.Unlock()
	e.seen.forgetStale()
	summaries, err := e.api.ContainerList(ctx, container.ListOptions{All: true, Filters: labelled(engine.LabelRun, run)})
	if err != nil {
		return engine.Snapshot{}, err
	}
	known := e.seen.runs[run]
	current, err := e.observe(ctx, summaries, known)
	if err != nil {
		return engine.Snapshot{}, err
	}
	var exits []*observed
	for _, c := range current {
		if before := known[c.id]; c.State == engine.Exited && (before.State != engine.Exited || !before.FinishedAt.Equal(c.FinishedAt)) {
			exits = append(exits, c)
		} else if c.State == engine.Exited {
			c.Signalled, c.Message = before.Signalled, before.Message
		}
	}
	if err := e.examineExits(ctx, run, exits); err != nil {
		return engine.Snapshot{}, err
	}
	// Read last, so that the exits of a restart never come with the epoch before it.
	// The daemon makes its default bridge anew at each start, unless containers have lived through it.
	bridge, err := e.defaultBridge(ctx)
	if err != nil {
		return engine.Snapshot{}, err
	}

	snapshot := engine.Snapshot{Epoch: bridge.ID}
	known = make(map[string]observed, len(current))
	for _, c := range current {
		known[c.id] = *c
		snapshot.Containers = append(snapshot.Containers, c.Status)
	}
	if e.seen.runs == nil {
		e.seen.runs = map[string]map[string]observed{}
	}
	e.seen.runs[run] = known
	slices.SortFunc(snapshot.Containers, func(a, b engine.Status) int { return strings.Compare(a.Name, b.Name) })
	return snapshot, nil
}

// observe inspects the containers that have changed, and leaves out any that is gone.
func (e *Engine) observe(ctx context.Context, summaries []container.Summary, known map[string]observed) ([]*observed, error) {
	current := make([]*observed, len(summaries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i, summary := range summaries {
		if c, ok := known[summary.ID]; ok && c.dockerState == summary.State && c.Name == summaryName(summary) {
			current[i] = &c
			continue
		}
		group.Go(func() error {
			found, err := e.api.ContainerInspect(ctx, summary.ID)
			if err == nil {
				current[i] = &observed{
					Status: status(found), id: found.ID, dockerState: found.State.Status,
					stopSignal: found.Config.StopSignal, messagePath: found.Config.Labels[labelMessage],
				}
			}
			return ignoreNotFound(err)
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(current, func(c *observed) bool { return c == nil }), err
}

// examineExits finds what inspecting doesn't tell of containers that have just exited.
func (e *Engine) examineExits(ctx context.Context, run string, exits []*observed) error {
	if len(exits) == 0 {
		return nil
	}
	// This fails if the daemon stopped them on its own way down.
	now, err := e.clock(ctx)
	if err == nil {
		err = e.recallKills(ctx, run, now)
	}
	// The notice of an OOM kill can come just after the exit, too late for the container's own record.
	if err == nil && slices.ContainsFunc(exits, func(c *observed) bool { return c.ExitCode == engine.ExitKilled && !c.OOMKilled && !e.seen.stopped(c) }) {
		err = e.recallKills(ctx, run, now.Add(oomLag))
	}
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, c := range exits {
		c.Signalled, c.OOMKilled = e.seen.stopped(c), c.OOMKilled || e.seen.ranOutOfMemory(c)
		group.Go(func() (err error) {
			c.Message, err = e.readMessage(ctx, c.Name, c.messagePath)
			return err
		})
	}
	return group.Wait()
}

func summaryName(c container.Summary) string {
	for _, name := range c.Names {
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") { // the others are links
			return name
		}
	}
	return c.ID
}

func status(c container.InspectResponse) engine.Status {
	s := engine.Status{Name: strings.TrimPrefix(c.Name, "/"), ID: engine.ParseLabels(c.Config.Labels)}
	s.StartedAt = parseTime(c.State.StartedAt)
	switch {
	case c.State.Running:
		s.State = engine.Running
	case !s.StartedAt.IsZero():
		s.State, s.FinishedAt = engine.Exited, parseTime(c.State.FinishedAt)
		s.ExitCode, s.OOMKilled = c.State.ExitCode, c.State.OOMKilled
		// The daemon stamps a start once it is done, so a quick program seems to end first.
		if s.FinishedAt.Before(s.StartedAt) {
			s.FinishedAt = s.StartedAt
		}
	default:
		if s.StartError = programFault(c.State.Error, c.Path); s.StartError != "" {
			// Docker keeps no time for a failed start.
			s.State, s.ExitCode = engine.Exited, engine.ExitStartError
			s.StartedAt, s.FinishedAt = parseTime(c.Created), parseTime(c.Created)
		}
	}
	return s
}

// programFault returns the part of a start's error that blames the container's
// own program, or "" if the engine was at fault.
func programFault(startError, program string) string {
	for _, phrase := range []string{
		"exec: " + strconv.Quote(program), // runc; the daemon's own missing tools read alike but for the name
		"executable file `" + program + "`",
		"chdir to cwd",
		"container init was OOM-killed",
	} {
		if at := strings.Index(startError, phrase); at >= 0 {
			return strings.TrimSuffix(startError[at:], ": unknown")
		}
	}
	return ""
}

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}
