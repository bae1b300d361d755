package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"
)

// Tx is one transaction. It must not outlive the function that it is given to.
type Tx struct {
	store *Store
	bolt  *bolt.Tx // nil in a store that doesn't exist yet
}

// Record is a run with its replicas, by role and then by index.
type Record struct {
	Run      Run
	Replicas []Replica
}

// Create records a new run, and sets its Sequence. The setup is any JSON value.
func (tx *Tx) Create(record *Record, setup any, events []Event) (err error) {
	run := &record.Run
	if run.Sequence, err = tx.bolt.Bucket([]byte(bucketRuns)).NextSequence(); err != nil {
		return err
	}
	return errors.Join(
		tx.put(bucketSetups, run.ID, setup),
		tx.put(bucketNames, nameKey(run), run.ID),
		tx.Save(record, events))
}

// Save writes a run, and adds events to it. A run that isn't Admitted loses its holdings.
func (tx *Tx) Save(record *Record, events []Event) error {
	run := &record.Run
	run.Revision++
	errs := []error{tx.put(bucketRuns, run.ID, run), tx.AddEvents(run.ID, events)}
	for _, replica := range record.Replicas {
		errs = append(errs, tx.put(bucketReplicas, fmt.Sprintf("%s/%s/%06d", run.ID, replica.Role, replica.Index), replica))
	}
	if !run.Admitted {
		errs = append(errs, tx.delete(bucketHoldings, run.ID))
	}
	if run.Live() {
		errs = append(errs, tx.put(bucketLive, run.ID, true))
	} else {
		errs = append(errs, tx.delete(bucketLive, run.ID))
	}
	return errors.Join(errs...)
}

// Delete forgets a run altogether.
func (tx *Tx) Delete(id string) error {
	run, err := tx.Run(id)
	if err != nil {
		return err
	}
	errs := []error{
		tx.delete(bucketNames, nameKey(&run)),
		tx.deleteAll(bucketReplicas, id+"/"),
		tx.deleteAll(bucketEvents, id+"/"),
	}
	for _, bucket := range []string{bucketRuns, bucketSetups, bucketDesires, bucketHoldings, bucketLive} {
		errs = append(errs, tx.delete(bucket, id))
	}
	return errors.Join(errs...)
}

// Run returns ErrNotFound for an unknown id.
func (tx *Tx) Run(id string) (Run, error) {
	var run Run
	err := tx.mustGet(bucketRuns, id, &run)
	return run, err
}

// Record reads a run with its replicas.
func (tx *Tx) Record(id string) (Record, error) {
	run, err := tx.Run(id)
	if err != nil {
		return Record{}, err
	}
	replicas, err := values[Replica](tx, bucketReplicas, id+"/", "")
	// The keys put worker-aux before worker.
	slices.SortStableFunc(replicas, func(a, b Replica) int { return strings.Compare(a.Role, b.Role) })
	return Record{Run: run, Replicas: replicas}, err
}

// Setup decodes what Create was given.
func (tx *Tx) Setup(id string, into any) error { return tx.mustGet(bucketSetups, id, into) }

// AllRuns lists every run, in no particular order.
func (tx *Tx) AllRuns() ([]Run, error) { return values[Run](tx, bucketRuns, "", "") }

// LiveRuns lists the runs that need a supervisor, in no particular order.
func (tx *Tx) LiveRuns() ([]Run, error) { return tx.runs(tx.keys(bucketLive, "")) }

// RunsNamed lists the runs of that name, in any namespace if it is empty.
func (tx *Tx) RunsNamed(name, namespace string) ([]Run, error) {
	prefix := name + "/"
	if namespace != "" {
		prefix += namespace + "/"
	}
	ids, err := values[string](tx, bucketNames, prefix, "")
	if err != nil {
		return nil, err
	}
	return tx.runs(ids)
}

// Names lists the names of all runs, each once.
func (tx *Tx) Names() []string {
	names := tx.keys(bucketNames, "")
	for i, key := range names {
		names[i], _, _ = strings.Cut(key, "/")
	}
	return slices.Compact(names)
}

// Desire is the zero value until one is set.
func (tx *Tx) Desire(id string) (Desire, error) {
	var desire Desire
	_, err := tx.get(bucketDesires, id, &desire)
	return desire, err
}

// SetDesire tells a run's supervisor what is wanted.
func (tx *Tx) SetDesire(id string, desire Desire) error { return tx.put(bucketDesires, id, desire) }

// Holdings lists what a run has reserved.
func (tx *Tx) Holdings(id string) ([]Holding, error) {
	var holdings []Holding
	_, err := tx.get(bucketHoldings, id, &holdings)
	return holdings, err
}

// SetHoldings reserves capacity for a whole gang.
func (tx *Tx) SetHoldings(id string, holdings []Holding) error {
	return tx.put(bucketHoldings, id, holdings)
}

// Events lists a run's events in order, leaving out the first skip of them.
func (tx *Tx) Events(id string, skip int) ([]Event, error) {
	return values[Event](tx, bucketEvents, id+"/", eventKey(id, skip))
}

// AddEvents appends to a run's events.
func (tx *Tx) AddEvents(id string, events []Event) error {
	if len(events) == 0 {
		return nil
	}
	count := len(tx.keys(bucketEvents, id+"/"))
	for i, event := range events {
		if err := tx.put(bucketEvents, eventKey(id, count+i), event); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) runs(ids []string) ([]Run, error) {
	runs := make([]Run, len(ids))
	for i, id := range ids {
		if err := tx.mustGet(bucketRuns, id, &runs[i]); err != nil {
			return nil, err
		}
	}
	return runs, nil
}

func nameKey(run *Run) string {
	return fmt.Sprintf("%s/%s/%012d", run.Name, run.Namespace, run.Sequence)
}

func eventKey(id string, number int) string { return fmt.Sprintf("%s/%09d", id, number) }
