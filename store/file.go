package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// lockTimeout is far above any honest transaction, even with many writers on a slow disk.
const lockTimeout = 15 * time.Second

// transact opens the file, runs one transaction and closes it again.
func (s *Store) transact(writable bool, fn func(*Tx) error) (err error) {
	s.busy.Lock()
	defer s.busy.Unlock()

	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			// The mapping outlives Close, and would keep the lock.
			_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
			_ = file.Close()
			if !fromDamage(cause) {
				panic(cause)
			}
			err = s.damaged(cause)
		}
	}()

	db, err := s.open(writable, &file)
	if err != nil {
		return err
	}
	tx, err := db.Begin(writable)
	if err != nil {
		return s.explain(errors.Join(err, db.Close()))
	}
	if err = s.checkWhole(tx, file); err == nil {
		err = fn(&Tx{store: s, bolt: tx})
	}
	if err == nil && writable {
		reserve(file, tx.Size())
		err = s.explain(tx.Commit())
	} else {
		_ = tx.Rollback() // fails only when the transaction is already over
	}
	if closeErr := db.Close(); err == nil {
		err = s.explain(closeErr)
	}
	return err
}

// fromDamage tells how bbolt meets a damaged file, with a panic of its own or a
// fault in its mapping, from a bug in the caller. It must run during the panic.
func fromDamage(cause any) bool {
	_, fault := cause.(interface{ Addr() uintptr })
	return fault || bytes.Contains(debug.Stack(), []byte("go.etcd.io/bbolt"))
}

// open waits for the lock itself, since bbolt would retry only every 50 ms.
func (s *Store) open(writable bool, file **os.File) (*bolt.DB, error) {
	options := &bolt.Options{
		ReadOnly: !writable,
		Timeout:  time.Nanosecond,
		OpenFile: func(path string, flag int, mode os.FileMode) (_ *os.File, err error) {
			// bbolt would take an empty file for a new store, and overwrite it.
			if info, err := os.Stat(path); err == nil && info.Size() == 0 {
				return nil, errors.New("it is empty")
			}
			*file, err = os.OpenFile(path, flag&^os.O_CREATE, mode)
			return *file, err
		},
	}
	// Tries are counted, not timed: this process may be stopped and resumed.
	const pause = 2 * time.Millisecond
	for range lockTimeout / pause {
		db, err := bolt.Open(s.path, 0o600, options)
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			time.Sleep(rand.N(2 * pause))
		case err != nil && !errors.As(err, new(syscall.Errno)):
			return nil, s.damaged(err)
		default:
			return db, s.explain(err)
		}
	}
	return nil, fmt.Errorf("the store %s has been locked for %s. Resume or end the process that has it open (`fuser` names it)", s.path, lockTimeout)
}

func (s *Store) checkWhole(tx *bolt.Tx, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return s.explain(err)
	}
	if info.Size() < tx.Size() {
		return s.damaged(fmt.Sprintf("it is truncated to %d of %d bytes", info.Size(), tx.Size()))
	}
	return s.checkFormat(tx)
}

// explain adds the way out to an error that is no fault of the file's content.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	// Where bbolt grows the file, it keeps only the text of the system's error.
	is := func(errno syscall.Errno) bool { return strings.Contains(err.Error(), errno.Error()) }
	switch {
	case is(syscall.ENOSPC), is(syscall.EDQUOT):
		return fmt.Errorf("the disk of the store %s is full (%w). Free some space, or use another --state-dir", s.path, err)
	case is(syscall.EACCES), is(syscall.EPERM), is(syscall.EROFS):
		return fmt.Errorf("the store %s is read-only or not yours (%w). Make it and its directory writable, or use another --state-dir", s.path, err)
	}
	return fmt.Errorf("the store %s: %w. Mend that, or use another --state-dir", s.path, err)
}

func (s *Store) damaged(cause any) error {
	return fmt.Errorf("the store %s %w: it is corrupt (%v). It was left as it is. Stop what still runs with `tfrun down JOB`, then move the file away to start with an empty store",
		s.path, ErrUnusable, cause)
}
