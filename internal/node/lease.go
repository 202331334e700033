package node

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const leaseFile = "/run/primetime-lease.json"

// holdLease is a lock that lives as long as its holder is heard from. Only a clean release removes the holder's
// name, so the next one learns whose command died.
func holdLease(ctx context.Context, holder nodeapi.Holder, input io.Reader, _ io.Writer) error {
	// A holder that was just killed needs a moment to be noticed.
	patience, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock, err := system.Lock(patience, "lease")
	answer := nodeapi.LeaseAnswer{Granted: err == nil}
	answer.Other, _ = system.ReadJSON[*nodeapi.Holder](leaseFile)
	if answer.Granted {
		defer lock.Close()
		if err := system.WriteJSON(leaseFile, holder); err != nil {
			return err
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(answer); err != nil || !answer.Granted { // unbuffered: the holder is waiting
		return err
	}
	if awaitRelease(input) {
		return os.Remove(leaseFile)
	}
	return nil
}

// awaitRelease returns when the holder lets go, which it reports, or is no longer heard from.
func awaitRelease(input io.Reader) (released bool) {
	beats := make(chan byte)
	go func() {
		defer close(beats)
		for beat := make([]byte, 1); ; beats <- beat[0] {
			if _, err := io.ReadFull(input, beat); err != nil {
				return
			}
		}
	}()
	for {
		select {
		case beat, open := <-beats:
			if beat == nodeapi.LeaseRelease || !open {
				return open
			}
		case <-time.After(nodeapi.LeaseLife):
			return false
		}
	}
}

// locked reports whether a living command holds the lease.
func locked() bool {
	if !system.Exists(leaseFile) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	lock, err := system.Lock(ctx, "lease")
	return err != nil || lock.Close() != nil
}
