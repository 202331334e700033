// Package wait polls for a condition and gathers parallel work.
package wait

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

type final struct{ error }

// GiveUp wraps an error that polling again cannot cure.
func GiveUp(err error) error {
	if err == nil {
		return nil
	}
	return final{err}
}

// Until calls check until it returns nil. When ctx ends first, the result is the last reason that check gave
// for itself, which says more than "deadline exceeded".
func Until(ctx context.Context, interval time.Duration, check func() error) error {
	var reason error
	// A long wait asks less often, so that asking does not starve a busy machine. That adds a twentieth at most.
	for pause, began := interval/8, time.Now(); ; pause = min(pause*2, max(interval, time.Since(began)/20), 4*interval) {
		err := check()
		if stop, ok := errors.AsType[final](err); ok {
			return stop.error
		}
		if err == nil {
			return nil
		}
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		select {
		case <-ctx.Done():
			return reason
		case <-time.After(pause):
		}
	}
}

// Each runs work on every item at once, and returns all the errors.
func Each[T any](items []T, work func(T) error) error {
	_, err := Map(items, func(item T) (struct{}, error) { return struct{}{}, work(item) })
	return err
}

// Map is Each with results, in the order of the items.
func Map[T, R any](items []T, work func(T) (R, error)) ([]R, error) {
	return MapAtMost(len(items), items, work)
}

// MapAtMost is Map with only so many items under way at a time.
func MapAtMost[T, R any](atOnce int, items []T, work func(T) (R, error)) ([]R, error) {
	results, errs := make([]R, len(items)), make([]error, len(items))
	var all errgroup.Group
	all.SetLimit(atOnce)
	for i, item := range items {
		all.Go(func() error {
			results[i], errs[i] = work(item)
			return nil
		})
	}
	_ = all.Wait() // it would give only the first error
	return results, errors.Join(errs...)
}

// All runs every piece of work at once, and returns the first of their errors, which mostly have one cause.
func All(work ...func() error) error {
	errs, _ := Map(work, func(one func() error) (error, error) { return one(), nil })
	return cmp.Or(errs...)
}
