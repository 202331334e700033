package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Progress is what a look finds.
type Progress int

// Underway needs only time.
const (
	Missing Progress = iota
	Underway
	Done
)

const (
	lookEvery = time.Second
	// showsWithin is how long an accepted change may stay out of listings, and lostShowsWithin how long one with no
	// answer is given before it is taken not to have happened.
	showsWithin     = time.Minute
	lostShowsWithin = 3 * time.Second
	// persistFor outlasts the minutes that a deleted server may linger in its network.
	persistFor = 5 * time.Minute
)

// Achieve acts only when a fresh look finds the goal missing, so a change whose answer is lost is not made twice.
func Achieve(ctx context.Context, look func() (Progress, error), act func() error) error {
	var failure error
	var notBefore, firstTry time.Time
	for attempts := 0; ; {
		began := time.Now()
		progress, err := look()
		switch {
		case err != nil || progress == Done:
			return err
		case progress == Underway:
			notBefore = time.Time{} // if it goes missing now, it has failed
		case began.Before(notBefore):
		case attempts >= 3 && time.Since(firstTry) > persistFor:
			return fmt.Errorf("gave up after %d attempts: %w", attempts, cmp.Or(failure, errors.New("the cloud accepted each, and none took effect")))
		default:
			if attempts++; attempts == 1 {
				firstTry = began
			}
			if failure = act(); failure == nil {
				notBefore = time.Now().Add(showsWithin)
				continue
			} else if _, final := errors.AsType[Refusal](failure); final {
				return failure
			}
			notBefore = time.Now().Add(lostShowsWithin * time.Duration(min(1+attempts/3, 5)))
		}
		if err := sleep(ctx, lookEvery-time.Since(began)); err != nil {
			return errors.Join(err, failure)
		}
	}
}

// Obtain returns what find finds, and creates it if that is nil.
func Obtain[T any](ctx context.Context, find func() (*T, error), create func() error) (found *T, err error) {
	err = Achieve(ctx, func() (_ Progress, err error) {
		found, err = find()
		return doneIf(found != nil), err
	}, create)
	return found, err
}

// First returns the first item that matches, or nil.
func First[T any](items []T, matches func(T) bool) *T {
	for _, item := range items {
		if matches(item) {
			return &item
		}
	}
	return nil
}

func doneIf(done bool) Progress {
	if done {
		return Done
	}
	return Missing
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return context.Cause(ctx)
}

// Memo asks each question once, however many machines have it.
type Memo[K comparable, V any] struct{ answers sync.Map }

// Get remembers failures too, unless they came of the asker giving up.
func (m *Memo[K, V]) Get(ctx context.Context, key K, ask func() (V, error)) (V, error) {
	answer, _ := m.answers.LoadOrStore(key, sync.OnceValues(ask))
	value, err := answer.(func() (V, error))()
	if err != nil && ctx.Err() != nil {
		m.answers.Delete(key)
	}
	return value, err
}
