package node

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/primetime-cli/primetime/internal/load"
	"github.com/primetime-cli/primetime/internal/node/understudy"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// whileHeard ends when the CLI lets go, or is gone.
func whileHeard(ctx context.Context, input io.Reader) context.Context {
	ctx, release := context.WithCancel(ctx)
	go func() {
		defer release()
		awaitRelease(input)
	}()
	return ctx
}

func holdUnderstudy(ctx context.Context, settings nodeapi.Understudy, input io.Reader, _ io.Writer) error {
	held := whileHeard(ctx, input)
	stop, err := understudy.Start(held, settings)
	if err == nil {
		fmt.Println("ready") // unbuffered: the holder is waiting
		<-held.Done()
	}
	clearing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 50*time.Second)
	defer cancel()
	return errors.Join(err, stop(clearing))
}

func generate(ctx context.Context, order load.Order, input io.Reader, output io.Writer) error {
	return gob.NewEncoder(output).Encode(load.Run(whileHeard(ctx, input), order))
}
