// Package store keeps the intent and history of runs in one bbolt file.
//
// The file is opened for each transaction, so that any number of processes
// can share it. Values are JSON. Numbers in keys are zero-padded, to sort.
//
//	meta      version                        -> the format, 1
//	runs      <run>                          -> Run
//	setups    <run>                          -> how to run it; written once
//	desires   <run>                          -> Desire
//	replicas  <run>/<role>/<index>           -> Replica, with its attempts
//	events    <run>/<number>                 -> Event
//	holdings  <run>                          -> []Holding
//	live      <run>                          -> true, while it needs a supervisor
//	names     <name>/<namespace>/<sequence>  -> <run>
package store

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	bolt "go.etcd.io/bbolt"
)

// formatVersion changes only together with a tested migration.
const formatVersion = 1

const (
	bucketMeta     = "meta"
	bucketRuns     = "runs"
	bucketSetups   = "setups"
	bucketDesires  = "desires"
	bucketReplicas = "replicas"
	bucketEvents   = "events"
	bucketHoldings = "holdings"
	bucketLive     = "live"
	bucketNames    = "names"
)

var buckets = []string{
	bucketMeta, bucketRuns, bucketSetups, bucketDesires, bucketReplicas,
	bucketEvents, bucketHoldings, bucketLive, bucketNames,
}

var (
	// ErrNotFound marks a run that the store doesn't have.
	ErrNotFound = errors.New("no such run")
	// ErrUnusable marks a file that is damaged or of a newer format. It is never written to.
	ErrUnusable = errors.New("can't be used")
)

// Store is the file at one path. It need not exist until the first Update.
type Store struct {
	path string
	busy sync.Mutex
}

// New does no I/O.
func New(path string) *Store { return &Store{path: path} }

// View reads. A store that doesn't exist yet reads as an empty one.
func (s *Store) View(read func(*Tx) error) error {
	if _, err := os.Stat(s.path); errors.Is(err, os.ErrNotExist) {
		return read(&Tx{store: s})
	}
	return s.transact(false, read)
}

// Update makes all of write's changes, durably, or none if it fails.
func (s *Store) Update(write func(*Tx) error) error {
	if _, err := os.Stat(s.path); errors.Is(err, os.ErrNotExist) {
		if err := s.create(); err != nil {
			return s.explain(err)
		}
	}
	return s.transact(true, write)
}

// Idle runs fn at a moment when this process doesn't hold the file. A process
// that is about to stop itself must, or it would lock out all the others.
func (s *Store) Idle(fn func()) {
	s.busy.Lock()
	defer s.busy.Unlock()
	fn()
}

func (s *Store) checkFormat(tx *bolt.Tx) error {
	meta := tx.Bucket([]byte(bucketMeta))
	if meta == nil {
		return s.damaged("it is not a tfrun store")
	}
	version, err := strconv.Atoi(string(meta.Get([]byte("version"))))
	if err != nil || version < 1 {
		return s.damaged("it has no format version")
	}
	if version > formatVersion {
		return fmt.Errorf("the store %s %w: a newer tfrun wrote it (format %d; this one reads up to %d). Upgrade tfrun, or use another --state-dir",
			s.path, ErrUnusable, version, formatVersion)
	}
	for _, name := range buckets {
		if tx.Bucket([]byte(name)) == nil {
			return s.damaged("its bucket " + name + " is missing")
		}
	}
	return nil
}
