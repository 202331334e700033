// Package redis saves and loads the Redis node's data.
package redis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const snapshotFile = nodeapi.RedisDir + "/dump.rdb"

// Save has the server write a snapshot as it stops.
func Save(ctx context.Context, _ nodeapi.None, output io.Writer) error {
	// The log is what the server starts from, so the old snapshot can go, and is then never taken for the new.
	if err := errors.Join(system.Start(ctx, nodeapi.RedisUnit), os.RemoveAll(snapshotFile)); err != nil {
		return err
	}
	if err := system.Run(ctx, system.StopJob, nodeapi.RedisUnit); err != nil {
		return err
	}
	return system.CopyFile(output, snapshotFile)
}

var keysRead = regexp.MustCompile(`(\d+) keys read`)

// receive writes a snapshot to a file, and has Redis's own checker read every key and the checksum.
func receive(ctx context.Context, path string, snapshot io.Reader) (keys int, err error) {
	if err := system.Stream(ctx, snapshot, nil, "install", "--owner=redis", "--mode=600", "/dev/stdin", path); err != nil {
		return 0, err
	}
	verdict, err := system.Output(ctx, "redis-check-rdb", path)
	match := keysRead.FindStringSubmatch(verdict)
	if err != nil || match == nil {
		return 0, fmt.Errorf("the Redis snapshot is damaged:\n%s", verdict[max(0, len(verdict)-500):])
	}
	return strconv.Atoi(match[1])
}

const arrivalFile = nodeapi.RedisDir + "/arrival.rdb"

// Check counts a snapshot's keys.
func Check(ctx context.Context, _ nodeapi.None, snapshot io.Reader) (int, error) {
	defer os.Remove(arrivalFile)
	return receive(ctx, arrivalFile, snapshot)
}

// Load makes a snapshot the start of the server's log. Left as dump.rdb, it would be ignored.
func Load(ctx context.Context, overwrite bool, snapshot io.Reader) (none nodeapi.None, err error) {
	if system.IsEnabled(nodeapi.RedisUnit) {
		if !overwrite {
			return none, nil
		}
		if err := system.Run(ctx, system.StopJob, nodeapi.RedisUnit); err != nil {
			return none, err
		}
	}
	if _, err := receive(ctx, arrivalFile, snapshot); err != nil {
		return none, err
	}
	return none, errors.Join(os.RemoveAll(nodeapi.RedisDir+"/appendonlydir"), os.Rename(arrivalFile, nodeapi.RedisDir+"/appendonly.aof"), system.Flush(nodeapi.RedisDir))
}
