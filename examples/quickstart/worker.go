package main

import (
	"fmt"
	"io"
	"net"
	"net/rpc"
	"slices"
	"time"
)

const (
	trainingSize = 32000
	heldOutSize  = 2000
	epochs       = 10
	batchSize    = 32
	learningRate = 0.2
	goodAccuracy = 0.9

	startupPatience = 2 * time.Minute
)

// cluster is a connection to each PS, by index.
type cluster []*rpc.Client

func work(addresses []string, index, workers int, out io.Writer) error {
	var servers cluster
	for _, address := range addresses {
		server, err := connect(address)
		if err != nil {
			return err
		}
		defer server.Close()
		servers = append(servers, server)
	}
	var share []example
	for i, e := range spirals(trainingSize, 1) {
		if i%workers == index {
			share = append(share, e)
		}
	}
	fmt.Fprintf(out, "training on %d of %d examples, with %d parameter servers\n", len(share), trainingSize, len(servers))
	if err := servers.train(share, out); err != nil {
		return err
	}
	if err := servers[0].Call("Server.Finish", index, nil); err != nil || index != 0 {
		return err
	}

	// Worker 0's exit decides the job, so it judges what all have trained.
	params, err := servers.update(nil)
	if err != nil {
		return err
	}
	score := accuracy(params, spirals(heldOutSize, 2))
	fmt.Fprintf(out, "held-out accuracy %.2f\n", score)
	if score < goodAccuracy {
		return fmt.Errorf("the model did not reach an accuracy of %.2f", goodAccuracy)
	}
	return nil
}

// connect retries, since replicas start in no particular order.
func connect(address string) (*rpc.Client, error) {
	for deadline := time.Now().Add(startupPatience); ; time.Sleep(50 * time.Millisecond) {
		conn, err := net.DialTimeout("tcp", address, time.Second)
		if err == nil {
			return rpc.NewClient(conn), nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("no PS answered at %s: %w", address, err)
		}
	}
}

func (c cluster) train(examples []example, out io.Writer) error {
	params, err := c.update(nil)
	if err != nil {
		return err
	}
	for epoch := range epochs {
		rate, total := learningRate*float64(epochs-epoch)/epochs, 0.0
		for batch := range slices.Chunk(examples, batchSize) {
			loss, change := backpropagate(params, batch)
			for i := range change {
				change[i] *= -rate
			}
			if params, err = c.update(change); err != nil {
				return err
			}
			total += loss * float64(len(batch))
		}
		fmt.Fprintf(out, "epoch %2d/%d  loss %.4f\n", epoch+1, epochs, total/float64(len(examples)))
	}
	return nil
}

// update sends each PS its part of a change, and gathers the current parameters.
func (c cluster) update(change []float64) (params []float64, err error) {
	for i, server := range c {
		var shard []float64
		if err := server.Call("Server.Update", shardOf(change, i, len(c)), &shard); err != nil {
			return nil, fmt.Errorf("PS %d: %w", i, err)
		}
		params = append(params, shard...)
	}
	return params, nil
}
