package store

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	bolt "go.etcd.io/bbolt"
)

// create builds the file under another name first, so that a crash or a race
// never leaves half a store.
func (s *Store) create() error {
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft := s.path + "." + rand.Text()
	defer os.Remove(draft)
	db, err := bolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range buckets {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return tx.Bucket([]byte(bucketMeta)).Put([]byte("version"), []byte(strconv.Itoa(formatVersion)))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Link(draft, s.path); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	// bbolt syncs only the file, whose name a power cut could still take away.
	syncDir(dir)
	syncDir(filepath.Dir(dir))
	return nil
}

// syncDir does what it can: some file systems refuse to sync a directory.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
