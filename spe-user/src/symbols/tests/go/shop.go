package main

import (
	"sync"
	"sync/atomic"
)

var stats struct {
	hits   atomic.Int64
	guard  sync.Mutex
	misses int64
}

//go:noinline
func hit() { stats.hits.Add(1) }

//go:noinline
func miss() {
	stats.guard.Lock()
	stats.misses++
	stats.guard.Unlock()
}

type cache struct {
	guard sync.RWMutex
	users atomic.Int32
	size  int
}

//go:noinline
func (c *cache) peek() int {
	c.guard.RLock()
	size := c.size
	c.guard.RUnlock()
	return size
}

//go:noinline
func (c *cache) leave() bool { return c.users.Add(-1) == 0 }

var shelf cache

//go:noinline
func enter() { shelf.guard.RLock() }

func main() { hit(); miss(); shelf.peek(); shelf.leave(); enter() }
