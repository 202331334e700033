package galera

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

func handoverAddress(handover nodeapi.Handover) string {
	return fmt.Sprintf("%s:%d", handover.Address, nodeapi.HandoverPort)
}

// OfferStaged sends the staged folder to each member that knows the token. It goes over the private network, as
// Galera's own transfers do, and not by way of the operator's machine.
func OfferStaged(ctx context.Context, handover nodeapi.Handover) error {
	listener, err := net.Listen("tcp", handoverAddress(handover))
	if err != nil {
		return err
	}
	defer listener.Close()
	// Takers come at once or never, and the next command may need the port.
	defer time.AfterFunc(takerWait, func() { listener.Close() }).Stop()
	var sending errgroup.Group
	for takers := 0; takers < handover.Takers; {
		conn, err := listener.Accept()
		if err != nil {
			return errors.New("not every member came for the data")
		}
		token := make([]byte, len(handover.Token))
		_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second)) // the read then fails too
		if _, err := io.ReadFull(conn, token); err != nil || subtle.ConstantTimeCompare(token, []byte(handover.Token)) == 0 {
			conn.Close()
			continue
		}
		takers++
		sending.Go(func() error {
			return withSocket(conn, func(socket *os.File) error {
				return system.Stream(ctx, nil, socket, "tar", "--create", recordSize, "--directory="+stagedDir, "data", wholeFile)
			})
		})
	}
	return sending.Wait()
}

const (
	takerWait  = 30 * time.Second
	recordSize = "--record-size=1M"
)

// withSocket lets a program use a connection directly, and closes it.
func withSocket(conn net.Conn, use func(*os.File) error) error {
	defer conn.Close()
	socket, err := conn.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	defer socket.Close()
	return use(socket)
}

// FetchStaged takes a copy from OfferStaged.
func FetchStaged(ctx context.Context, handover nodeapi.Handover) error {
	if err := errors.Join(os.RemoveAll(stagedDir), os.Mkdir(stagedDir, 0o711)); err != nil {
		return err
	}
	dialling, cancel := context.WithTimeout(ctx, takerWait)
	defer cancel()
	var conn net.Conn
	err := wait.Until(dialling, 50*time.Millisecond, func() (err error) {
		if conn, err = (&net.Dialer{}).DialContext(dialling, "tcp", handoverAddress(handover)); err == nil {
			_, err = io.WriteString(conn, handover.Token)
		}
		return err
	})
	if err == nil {
		err = withSocket(conn, func(socket *os.File) error {
			return system.Stream(ctx, socket, nil, "tar", "--extract", recordSize, "--read-full-records", "--directory="+stagedDir)
		})
	}
	if err == nil && !system.Exists(filepath.Join(stagedDir, wholeFile)) {
		err = errors.New("the copy was cut short")
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(stagedDir))
	}
	return system.Flush(stagedDir)
}
