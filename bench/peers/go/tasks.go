package main

import (
	"fmt"
	"time"
)

type link struct {
	next  *link
	value uint64
	pad   [2]uint64
}

//go:noinline
func listOf(length, first uint64) (list *link) {
	for i := uint64(0); i < length; i++ {
		list = &link{next: list, value: first + i}
	}
	return
}

func sumOf(list *link) (sum uint64) {
	for ; list != nil; list = list.next {
		sum += list.value
	}
	return
}

func serve(inbox, replies chan uint64) {
	const keptLinks, droppedLinks = 16, 64
	var kept *link
	for key := range inbox {
		reply := sumOf(kept) + sumOf(listOf(droppedLinks, key))
		kept = listOf(keptLinks, key)
		replies <- reply
	}
}

func tasks() uint64 {
	const count, requests = 50_000, 1_000_000
	replies, inboxes := make(chan uint64), make([]chan uint64, count)
	for i := range inboxes {
		inboxes[i] = make(chan uint64)
		go serve(inboxes[i], replies)
		inboxes[i] <- uint64(i)
		<-replies
	}
	state = 7
	h, start := hashInit, time.Now()
	var before, worst time.Duration
	stalls := 0
	for key := uint64(0); key < requests; key++ {
		inboxes[below(count)] <- key
		h = mix(h, <-replies)
		after := time.Since(start)
		if after-before > worst {
			worst = after - before
		}
		if after-before >= time.Millisecond {
			stalls++
		}
		before = after
	}
	fmt.Printf("max_ms=%.3f\nstalls=%d\n", float64(worst)/1e6, stalls)
	return h
}
