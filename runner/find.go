package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/store"
)

// Find gives the run id for an id, a name or namespace/name. A name means its
// live run, else its latest.
func (r *Runner) Find(job string) (id string, err error) {
	err = r.home.Store.View(func(tx *store.Tx) error {
		runs, err := candidates(tx, job)
		if err != nil {
			return err
		}
		live := slices.DeleteFunc(slices.Clone(runs), func(run store.Run) bool { return run.Finished })
		// A run that is being torn down gives way to the one that follows it.
		if slices.ContainsFunc(live, func(run store.Run) bool { return run.Verdict == nil }) {
			live = slices.DeleteFunc(live, func(run store.Run) bool { return run.Verdict != nil })
		}
		switch {
		case len(runs) == 0:
			return badInput("no job %q in %s%s `tfrun ps -a` lists those there are", job, r.home.Dir, Suggest(job, tx.Names()))
		case len(live) == 0:
			id = slices.MaxFunc(runs, byAge).ID
		case len(live) == 1:
			id = live[0].ID
		default:
			var ids []string
			for _, run := range live {
				ids = append(ids, fmt.Sprintf("%s (%s/%s, %s)", run.ID, run.Namespace, run.Name, run.Phase))
			}
			return badInput("%q matches several live runs. Give one's id: %s", job, strings.Join(ids, ", "))
		}
		return nil
	})
	return id, err
}

func candidates(tx *store.Tx, job string) ([]store.Run, error) {
	if isRunID(job) && !strings.Contains(job, "/") {
		run, err := tx.Run(job)
		if errors.Is(err, store.ErrNotFound) {
			return nil, nil
		}
		return []store.Run{run}, err
	}
	if namespace, name, qualified := strings.Cut(job, "/"); qualified && namespace != "" {
		return tx.RunsNamed(name, namespace)
	}
	return tx.RunsNamed(job, "")
}

func isRunID(job string) bool { return job != "" && job[0] >= '0' && job[0] <= '9' }

func byAge(a, b store.Run) int { return cmp.Compare(a.Sequence, b.Sequence) }

// stored is a run's record, with the setup that it was submitted with.
type stored struct {
	store.Record
	setup *supervisor.Setup
}

func read(tx *store.Tx, id string) (run stored, err error) {
	if run.Record, err = tx.Record(id); err == nil {
		err = tx.Setup(id, &run.setup)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = badInput("run %s has been removed", id)
	}
	return run, err
}

func (r *Runner) load(id string) (run stored, err error) {
	err = r.home.Store.View(func(tx *store.Tx) error {
		run, err = read(tx, id)
		return err
	})
	return run, err
}

// Names lists what can stand for a JOB: each name, and each live run's id. Given
// a job, it lists that one's replicas instead.
func (r *Runner) Names(job string) (names []string, err error) {
	if job != "" {
		id, err := r.Find(job)
		if err != nil {
			return nil, err
		}
		run, err := r.load(id)
		return run.replicaNames(), err
	}
	err = r.home.Store.View(func(tx *store.Tx) error {
		live, err := tx.LiveRuns()
		names = tx.Names()
		for _, run := range live {
			names = append(names, run.ID)
		}
		return err
	})
	return names, err
}

func (run stored) replicaNames() (names []string) {
	for _, replica := range run.Replicas {
		names = append(names, replica.Name())
	}
	return names
}

// replica finds a replica by its name, in any letter case.
func (run stored) replica(name string) (*store.Replica, error) {
	for i := range run.Replicas {
		if strings.EqualFold(run.Replicas[i].Name(), name) {
			return &run.Replicas[i], nil
		}
	}
	return nil, badInput("%s has no replica %q%s It has %s", run.Run.Name, name, Suggest(name, run.replicaNames()), strings.Join(replicaRanges(run.setup.Job), ", "))
}

// container checks a container's name against some replicas. An empty one means the main container.
func (run stored) container(name string, replicas ...store.Replica) (string, error) {
	name = cmp.Or(name, run.setup.Job.MainContainer())
	var known []string
	for _, replica := range replicas {
		for _, c := range run.containerSpecs(&replica) {
			known = append(known, c.Name)
		}
	}
	if slices.Contains(known, name) {
		return name, nil
	}
	slices.Sort(known)
	return "", badInput("-c: there is no container %q. Choose from %s", name, strings.Join(slices.Compact(known), ", "))
}

func (run stored) containerSpecs(replica *store.Replica) []corev1.Container {
	pod := run.setup.Job.Role(replica.Role).Template.Spec
	return slices.Concat(pod.InitContainers, pod.Containers)
}

// containerSpec is empty for a pod's holder.
func (run stored) containerSpec(replica *store.Replica, name string) corev1.Container {
	for _, c := range run.containerSpecs(replica) {
		if c.Name == name {
			return c
		}
	}
	return corev1.Container{}
}
