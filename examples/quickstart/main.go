// Command quickstart is a small parameter-server trainer: a neural network
// learns to tell two interleaved spirals apart.
//
// Every replica runs this program, and learns its part from TF_CONFIG, as a
// TensorFlow program does. Each PS holds a slice of the parameters. Each worker
// trains on its share of the data, without waiting for the others.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// config is the content of TF_CONFIG.
type config struct {
	Cluster map[string][]string `json:"cluster"` // each role's addresses, by index
	Task    struct {
		Type  string `json:"type"`
		Index int    `json:"index"`
	} `json:"task"`
}

func main() {
	if err := run(context.Background(), os.Getenv("TF_CONFIG"), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, tfConfig string, out io.Writer) error {
	if tfConfig == "" {
		return errors.New("TF_CONFIG is not set: run this as a job with a PS and a worker, as `make demo` does")
	}
	var cfg config
	if err := json.Unmarshal([]byte(tfConfig), &cfg); err != nil {
		return fmt.Errorf("TF_CONFIG: %w", err)
	}
	servers, workers := cfg.Cluster["ps"], cfg.Cluster["worker"]
	role, index := cfg.Task.Type, cfg.Task.Index
	switch {
	case len(servers) == 0 || len(workers) == 0:
		return errors.New("TF_CONFIG: the job needs at least one PS and one worker")
	case index < 0 || index >= len(cfg.Cluster[role]):
		return fmt.Errorf("TF_CONFIG: the cluster has no %s %d", role, index)
	case role == "ps":
		// A PS serves until it is stopped, so that is its normal end.
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
		defer stop()
		return serve(ctx, servers, index, len(workers), out)
	case role == "worker":
		return work(servers, index, len(workers), out)
	}
	return fmt.Errorf("TF_CONFIG: this trainer has no part for a %s, only for PS and workers", role)
}
