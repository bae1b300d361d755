package runner

import (
	"context"
	"os"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/scheduler"
)

// draft is a run that isn't recorded yet.
type draft struct {
	id      string
	request Request
	setup   *supervisor.Setup
	secrets supervisor.Secrets
	note    func(spec.Note)
}

// newDraft does all that needs no engine.
func newDraft(request Request, note func(spec.Note)) (*draft, error) {
	if !slices.Contains([]string{"", pullAlways, pullMissing, pullNever}, request.Pull) {
		return nil, exitcode.Errorf(exitcode.BadInput, "--pull: %q is not a policy; use always, missing or never", request.Pull)
	}
	input, err := spec.Load(request.Files, spec.Options{NameSuffix: randomText(alphabet, 5)})
	if err != nil {
		return nil, exitcode.Errorf(exitcode.BadInput, "%w", err)
	}
	for _, n := range input.Notes {
		note(n)
	}
	d := &draft{id: newRunID(), request: request, note: note}
	d.setup = &supervisor.Setup{Job: input.Job, Boot: node.BootID()}
	d.setup.Engine, err = node.FindEngine(request.Engine)
	return d, err
}

// prepare asks the engine for what the run needs. It takes no capacity.
func (d *draft) prepare(ctx context.Context, progress Progress) error {
	eng, err := d.setup.Engine.Open("", nil)
	if err != nil {
		return err
	}
	defer eng.Close()
	info, err := eng.Info(ctx)
	if err != nil {
		return exitcode.Errorf(exitcode.Fault, "%w\nWith no container engine, `--engine process` runs the job's commands directly on this machine", err)
	}
	for _, warning := range info.Warnings {
		d.note(spec.Note{Treatment: spec.Ignored, Message: warning})
	}
	d.setup.Local.Isolated, d.setup.HostNetwork = info.Isolated, !info.Isolated

	gang := d.setup.Gang(d.id)
	wantGPUs := slices.ContainsFunc(gang.Tasks, func(t scheduler.Task) bool { return t.Requests[scheduler.GPU] > 0 })
	local, err := node.Local(ctx, info, wantGPUs)
	if err != nil {
		return err
	}
	d.setup.Nodes = []scheduler.Node{local}
	gang.Nodes = d.setup.Nodes
	if decision := scheduler.Schedule(nil, []scheduler.Gang{gang})[d.id]; decision.Impossible {
		return exitcode.Errorf(exitcode.NeverFits, "%s can never fit: %s", d.setup.Job.Name, decision.Message)
	}

	if !info.Isolated {
		d.secrets.Environ = os.Environ()
		return nil
	}
	return d.pinImages(ctx, eng, progress)
}
