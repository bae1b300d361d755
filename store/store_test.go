package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"
)

func newStore(t *testing.T) *Store { return New(filepath.Join(t.TempDir(), "state", "state.db")) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, s *Store, id, name string, workers int) Record {
	t.Helper()
	record := Record{Run: Run{ID: id, Name: name, Namespace: "default", Phase: Queued}}
	for index := range workers {
		record.Replicas = append(record.Replicas, Replica{Role: "worker", Index: index, Phase: ReplicaPending})
	}
	record.Replicas = append(record.Replicas, Replica{Role: "worker-aux"})
	must(t, s.Update(func(tx *Tx) error { return tx.Create(&record, "setup of "+id, []Event{{Reason: "Created"}}) }))
	return record
}

func TestReadingCreatesNothing(t *testing.T) {
	s := newStore(t)
	err := s.View(func(tx *Tx) error { _, err := tx.Record("1a"); return err })
	if !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
	if _, err := os.Stat(filepath.Dir(s.path)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the directory exists: %v", err)
	}
}

func TestReplicasComeBackByRoleAndIndex(t *testing.T) {
	s := newStore(t)
	want := create(t, s, "1a", "mnist", 12)
	create(t, s, "1ab", "mnist-2", 1)
	must(t, s.View(func(tx *Tx) error {
		got, err := tx.Record("1a")
		if diff := cmp.Diff(want.Replicas, got.Replicas); diff != "" {
			t.Error(diff)
		}
		if named, _ := tx.RunsNamed("mnist", ""); len(named) != 1 {
			t.Errorf("mnist names %d runs", len(named))
		}
		return err
	}))
}

func TestAFinishedRunHoldsNothing(t *testing.T) {
	s := newStore(t)
	record := create(t, s, "1a", "mnist", 1)
	counts := func() (live, held int) {
		must(t, s.View(func(tx *Tx) error {
			runs, err1 := tx.LiveRuns()
			holdings, err2 := tx.Holdings("1a")
			live, held = len(runs), len(holdings)
			return errors.Join(err1, err2)
		}))
		return live, held
	}
	record.Run.Admitted = true
	must(t, s.Update(func(tx *Tx) error {
		return errors.Join(tx.SetHoldings("1a", []Holding{{Replica: "worker-0"}}), tx.Save(&record, nil))
	}))
	if live, held := counts(); live != 1 || held != 1 {
		t.Errorf("admitted: %d live, %d holdings", live, held)
	}
	record.Run.Admitted, record.Run.Finished = false, true
	must(t, s.Update(func(tx *Tx) error { return tx.Save(&record, nil) }))
	if live, held := counts(); live != 0 || held != 0 {
		t.Errorf("finished: %d live, %d holdings", live, held)
	}
}

func TestDeleteLeavesNoKey(t *testing.T) {
	s := newStore(t)
	create(t, s, "1a", "mnist", 300)
	must(t, s.Update(func(tx *Tx) error {
		return errors.Join(tx.SetDesire("1a", Desire{}), tx.SetHoldings("1a", nil), tx.Delete("1a"))
	}))
	must(t, s.View(func(tx *Tx) error {
		for _, bucket := range buckets {
			if keys := tx.keys(bucket, ""); bucket != bucketMeta && len(keys) > 0 {
				t.Errorf("%s still has %v", bucket, keys)
			}
		}
		return nil
	}))
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	s := newStore(t)
	create(t, s, "1a", "mnist", 1)
	refusal := errors.New("no")
	if err := s.Update(func(tx *Tx) error { return errors.Join(tx.Delete("1a"), refusal) }); !errors.Is(err, refusal) {
		t.Fatal(err)
	}
	must(t, s.View(func(tx *Tx) error { _, err := tx.Run("1a"); return err }))
}

func TestWritersShareANewFile(t *testing.T) {
	path := newStore(t).path
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			err := New(path).Update(func(tx *Tx) error { return tx.AddEvents("1a", []Event{{Message: fmt.Sprint(i)}}) })
			if err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	must(t, New(path).View(func(tx *Tx) error {
		events, err := tx.Events("1a", 6)
		if len(events) != 10 {
			t.Errorf("got %d events after the sixth, want 10", len(events))
		}
		return err
	}))
}

func TestAnUnusableFileIsRefusedUntouched(t *testing.T) {
	s := newStore(t)
	create(t, s, "1a", "mnist", 200)
	good, err := os.ReadFile(s.path)
	must(t, err)
	page := os.Getpagesize()
	noise := make([]byte, len(good))
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)

	db, err := bolt.Open(s.path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("version"), []byte("2")) }))
	must(t, db.Close())
	newer, err := os.ReadFile(s.path)
	must(t, err)

	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":         {[]byte{}, "corrupt"},
		"text":          {[]byte("hello\n"), "corrupt"},
		"noise":         {noise, "corrupt"},
		"cut short":     {good[:2*page], "corrupt"},
		"cut in a page": {good[:5*page+100], "corrupt"},
		"zeroed pages":  {append(bytes.Clone(good[:2*page]), make([]byte, len(good)-2*page)...), "corrupt"},
		"newer":         {newer, "newer tfrun"},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(filepath.Join(t.TempDir(), "state.db"))
			must(t, os.WriteFile(s.path, c.data, 0o600))
			read := func(tx *Tx) error { _, err := tx.Record("1a"); return err }
			for _, err := range []error{s.View(read), s.Update(read), s.View(read)} {
				if !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			}
			if after, _ := os.ReadFile(s.path); !bytes.Equal(after, c.data) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestADamagedPageIsAnError(t *testing.T) {
	s := newStore(t)
	want := create(t, s, "1a", "mnist", 200)
	good, err := os.ReadFile(s.path)
	must(t, err)
	page, refused := os.Getpagesize(), 0
	// With one of the first two gone, bbolt goes back a transaction.
	for at := 2 * page; at < len(good); at += page {
		for _, fill := range []byte{0, 0xff} {
			data := bytes.Clone(good)
			copy(data[at:], bytes.Repeat([]byte{fill}, page))
			must(t, os.WriteFile(s.path, data, 0o600))
			var got Record
			err := s.View(func(tx *Tx) (err error) { got, err = tx.Record("1a"); return err })
			if errors.Is(err, ErrUnusable) {
				refused++
			} else if err != nil || !cmp.Equal(want.Replicas, got.Replicas) {
				t.Errorf("%#x at %d: got %d replicas, %v", fill, at, len(got.Replicas), err)
			}
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestAFileThatCannotGrowIsNotCorrupt(t *testing.T) {
	s := newStore(t)
	create(t, s, "1a", "mnist", 1)
	grow := func(tx *Tx) error { return tx.AddEvents("1a", []Event{{Message: strings.Repeat("x", 4<<20)}}) }

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	err := s.Update(grow)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if err == nil || errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), "file too large") {
		t.Errorf("got %v", err)
	}
	must(t, s.Update(grow))

	if err := s.explain(errors.New("file sync error: " + syscall.ENOSPC.Error())); !strings.Contains(err.Error(), "is full") {
		t.Errorf("got %v", err)
	}
}

func TestACallersPanicIsNotCorruption(t *testing.T) {
	s := newStore(t)
	create(t, s, "1a", "mnist", 1)
	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
		must(t, s.Update(func(tx *Tx) error { return tx.Delete("1a") }))
	}()
	t.Error(s.Update(func(tx *Tx) error { return tx.Save(nil, nil) }))
}
