package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
)

func (tx *Tx) get(bucket, key string, into any) (found bool, err error) {
	if tx.bolt == nil {
		return false, nil
	}
	value := tx.bolt.Bucket([]byte(bucket)).Get([]byte(key))
	if value == nil {
		return false, nil
	}
	return true, tx.decode(bucket, key, value, into)
}

func (tx *Tx) mustGet(bucket, key string, into any) error {
	found, err := tx.get(bucket, key, into)
	if err == nil && !found {
		return fmt.Errorf("%w: %s", ErrNotFound, key)
	}
	return err
}

func (tx *Tx) decode(bucket, key string, value []byte, into any) error {
	if err := json.Unmarshal(value, into); err != nil {
		return tx.store.damaged(fmt.Sprintf("%s %q: %v", bucket, key, err))
	}
	return nil
}

// put leaves an unchanged value alone, so that a large gang dirties few pages.
func (tx *Tx) put(bucket, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	b := tx.bolt.Bucket([]byte(bucket))
	if bytes.Equal(b.Get([]byte(key)), data) {
		return nil
	}
	return b.Put([]byte(key), data)
}

func (tx *Tx) delete(bucket, key string) error {
	return tx.bolt.Bucket([]byte(bucket)).Delete([]byte(key))
}

// deleteAll lists first, since deleting under a cursor skips keys.
func (tx *Tx) deleteAll(bucket, prefix string) error {
	for _, key := range tx.keys(bucket, prefix) {
		if err := tx.delete(bucket, key); err != nil {
			return err
		}
	}
	return nil
}

// scan visits the keys that have the prefix, and are not before from.
func (tx *Tx) scan(bucket, prefix, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if tx.bolt == nil {
			return
		}
		cursor := tx.bolt.Bucket([]byte(bucket)).Cursor()
		key, value := cursor.Seek([]byte(max(prefix, from)))
		for key != nil && bytes.HasPrefix(key, []byte(prefix)) && yield(string(key), value) {
			key, value = cursor.Next()
		}
	}
}

func (tx *Tx) keys(bucket, prefix string) []string {
	var keys []string
	for key := range tx.scan(bucket, prefix, "") {
		keys = append(keys, key)
	}
	return keys
}

func values[T any](tx *Tx, bucket, prefix, from string) ([]T, error) {
	var all []T
	for key, data := range tx.scan(bucket, prefix, from) {
		var value T
		if err := tx.decode(bucket, key, data, &value); err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, nil
}
