// Package promises holds the tests that try to break the promises of
// docs/architecture.md with failures, crashes and overlapping runs. They drive
// sync, publish and prune in process, through a store that they can stop at any
// operation, and judge the mirror as a client would, with none of our own code.
package promises
