package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/userfs"
)

const lockFile = "lock"

// NewHolder describes this process.
func NewHolder(command string) nodeapi.Holder {
	host, _ := os.Hostname()
	return nodeapi.Holder{Who: cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), "root") + "@" + host, PID: os.Getpid(), Command: command, Since: time.Now()}
}

// ErrLocked is in every error that Locked returns.
var ErrLocked = errors.New("the fleet is locked")

// Locked is the error for a command that finds the lock taken. The holder is nil if it has not written its name yet.
func Locked(holder *nodeapi.Holder) error {
	by := "another command"
	if holder != nil {
		by = holder.String()
	}
	return fault.Refused("%w by %s; wait for it to end. `status` and `emergency` still work", ErrLocked, by)
}

// Lock takes the fleet's lock. If the process dies the kernel frees it, or in a bucket its lease runs out.
func Lock(location Location, holder nodeapi.Holder) (release func(), err error) {
	file, err := location.folder().lock(holder)
	if err != nil {
		return nil, err
	}
	endLease := func() {}
	if location.Shared != nil {
		if endLease, err = location.Shared.lease(holder); err != nil {
			file.Close()
			return nil, err
		}
	}
	return func() {
		endLease()
		file.Close()
	}, nil
}

func (f folder) lock(holder nodeapi.Holder) (io.Closer, error) {
	if err := errors.Join(userfs.MkdirIgnored(filepath.Dir(string(f)), "*"), userfs.MkdirAll(string(f), 0o700)); err != nil {
		return nil, err
	}
	file, err := userfs.Open(f.path(lockFile), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		var other *nodeapi.Holder
		_ = json.NewDecoder(file).Decode(&other)
		err = Locked(other)
	} else if err == nil {
		err = errors.Join(file.Truncate(0), json.NewEncoder(file).Encode(holder))
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
