package runner

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/internal/claim"
	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/fit"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/internal/statedir"
	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// draft is a run that isn't recorded. Submit and Plan take it through the same steps.
type draft struct {
	id      string
	dir     statedir.Dir
	request Request
	input   *spec.Input
	query   node.Query
	setup   *supervisor.Setup
	secrets supervisor.Secrets
	// imageEnv has each image's own variables, once it has been fetched.
	imageEnv map[string][]string

	notes  []spec.Note
	notify func(spec.Note)
}

// newDraft does all that needs no engine.
func (r *Runner) newDraft(request Request, notify func(spec.Note)) (*draft, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	input, loadErr := spec.Load(request.Files, spec.Options{
		NameSuffix: randomText(alphabet, 5), Strict: request.Strict, NodeList: request.Nodes != nil, Overrides: request.Overrides,
	})
	if loadErr != nil {
		return nil, badInput("%w", loadErr)
	}
	query, err := request.query()
	if err != nil {
		return nil, err
	}
	d := &draft{id: newRunID(), dir: r.home.Dir, request: request, input: input, query: query, notify: notify}
	d.secrets.Objects = input.Objects
	d.setup = &supervisor.Setup{
		Job:     input.Job,
		Digests: input.Digests(d.id),
		Options: lifecycle.Options{
			RestartGang: request.RestartGang, Drain: request.Drain, Keep: request.Keep,
			Ephemeral: request.Ephemeral, QueueTimeout: request.QueueTimeout,
		},
		NodeList: request.Nodes != nil, NodeTimeout: request.NodeTimeout,
		Preempt: request.Preempt, UseBusyGPUs: request.UseBusyGPUs,
		Owner: claim.Owner{Job: input.Job.Name, User: userName() + "@" + node.Hostname()},
	}
	if d.query.GPUs = d.setup.WantsGPUs(); request.Priority != nil {
		d.setup.Priority = *request.Priority
	} else if input.Priority != nil {
		d.setup.Priority = int(*input.Priority)
	}
	for _, n := range input.Notes {
		d.note(n)
	}
	return d, errors.Join(d.findClaims(), d.findPorts(), d.findFaults())
}

func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return fmt.Sprintf("uid %d", os.Getuid())
}

func (d *draft) note(n spec.Note) {
	d.notes = append(d.notes, n)
	d.notify(n)
}

// useFleet settles what depends on the machines and their kind of engine.
func (d *draft) useFleet(fleet *node.Fleet) error {
	info := fleet.Infos[0]
	d.setup.Machines, d.setup.Nodes = fleet.Machines(), fleet.Nodes
	for _, warning := range fleet.Warnings {
		d.note(spec.Note{Treatment: spec.Missing, Message: warning, Warning: true})
	}
	for _, down := range fleet.Down {
		d.note(spec.Note{Treatment: spec.Ignored, Message: "leaving out " + down.Err.Error(), Warning: true})
	}
	for i, info := range fleet.Infos {
		for _, warning := range info.Warnings {
			if len(fleet.Infos) > 1 {
				warning = fmt.Sprintf("%s: %s", fleet.Conns[i], warning)
			}
			d.note(spec.Note{Treatment: spec.Ignored, Message: warning})
		}
	}
	d.noteClaims()
	asked := slices.IndexFunc(d.setup.Job.Roles, func(role spec.Role) bool { return role.Replicas > 0 && role.Template.Spec.HostNetwork })
	d.setup.Local.Isolated = info.Isolated
	d.setup.HostNetwork = !info.Isolated || info.HostNetworkOnly || d.request.Network == networkHost || d.request.Network == "" && asked >= 0

	switch {
	case !info.Isolated && d.request.Network == networkPrivate:
		return badInput("--network private: the %s engine has only the host's network", d.setup.EngineKind())
	case info.HostNetworkOnly && d.request.Network == networkPrivate:
		return fmt.Errorf("--network private: the engine can't make one here\n%s", strings.Join(info.Warnings, "\n"))
	case len(fleet.Conns) > 1 && d.request.Network == networkPrivate:
		return badInput("--network private: a private network lies on one machine, and the node list has %d", len(fleet.Conns))
	case asked >= 0:
		message := "every replica of the job uses the host's network, each with a port of its own in place of the manifest's"
		if !d.setup.HostNetwork {
			message = "--network private overrides it"
		}
		d.note(spec.Note{Field: d.setup.Job.PodField(d.setup.Job.Roles[asked].Name) + ".hostNetwork", Treatment: spec.Changed, Message: message})
	}
	return d.checkFaults(fleet)
}

// place tries the job on the empty nodes, having shrunk it if --fit allows.
func (d *draft) place() scheduler.Decision {
	try := func(job *spec.Job, share int) scheduler.Decision {
		trial := *d.setup
		trial.Job, trial.Local.GPUShare = job, share
		return scheduler.Schedule(nil, []scheduler.Gang{trial.Gang(d.id)})[d.id]
	}
	if d.request.Fit {
		fitted := fit.Job(d.input.Job, d.setup.Nodes, func(job *spec.Job, share int) bool { return try(job, share).Placement != nil })
		if len(fitted.Notes) > 0 {
			d.setup.Submitted, d.setup.Job, d.setup.Local.GPUShare = d.input.Job, fitted.Job, fitted.GPUShare
		}
		for _, n := range fitted.Notes {
			d.note(n)
		}
	}
	decision := try(d.setup.Job, d.setup.Local.GPUShare)
	if decision.Placement == nil && !decision.Impossible {
		d.note(spec.Note{Warning: true, Message: "the search found no placement even on empty nodes, so the job may wait for ever: " + decision.Message})
	}
	return decision
}

func (d *draft) neverFits(decision scheduler.Decision) string {
	advice := "Pass --fit to shrink its requests, or --replicas to run fewer."
	if d.request.Fit {
		advice = "--fit can't mend that."
	}
	return fmt.Sprintf("%s can never fit, even with nothing else running. Unschedulable: %s\n%s\n%s",
		d.setup.Job.Name, strings.Join(replicaRanges(d.setup.Job), ", "), decision.Message, advice)
}

// rehearse refuses what can't be started, before anything is.
func (d *draft) rehearse(decision scheduler.Decision) ([]engine.Container, error) {
	pods := d.pretend(decision)
	containers, problems := pods.Rehearse(d.id)
	for i, problem := range problems {
		problems[i] = badInput("%s: %w", d.input.File, problem)
	}
	d.warnOfProxies(pods, containers)
	return containers, errors.Join(problems...)
}

// pretend gives the pods of a run that was admitted as decided, with ports made up.
func (d *draft) pretend(decision scheduler.Decision) *pod.Gang {
	holdings := make([]store.Holding, len(d.setup.Job.Replicas()))
	for i := range holdings {
		if decision.Placement != nil {
			h := decision.Placement[i]
			holdings[i] = store.Holding{Machine: h.Machine, Node: h.Node, GPUs: h.GPUs}
		}
		if d.setup.UsesHostNetwork(decision.Placement) {
			holdings[i].Ports = []int{node.FirstPort + i}
		}
	}
	job := d.setup.Lifecycle()
	queued := lifecycle.Submit(job, d.id, time.Time{}).Record
	return d.setup.Pods(lifecycle.Admit(job, queued, holdings, time.Time{}).Record, d.secrets)
}

// replicaRanges names a job's replicas briefly: ps-0, worker-0 to worker-15.
func replicaRanges(job *spec.Job) []string {
	const mostListed = 4
	var names []string
	for _, role := range job.Roles {
		if role.Replicas > mostListed {
			names = append(names, fmt.Sprintf("%s-0 to %[1]s-%d", role.Name, role.Replicas-1))
			continue
		}
		for index := range role.Replicas {
			names = append(names, spec.Replica{Role: role.Name, Index: index}.String())
		}
	}
	return names
}
