;; Uses what Guile asks of libgc: threads, weak tables, guardians, big numbers and deep stacks.
(use-modules (ice-9 threads) (srfi srfi-1))

(define (tree depth)
  (if (zero? depth) '() (cons (tree (- depth 1)) (tree (- depth 1)))))

(define (size tree)
  (if (null? tree) 1 (+ (size (car tree)) (size (cdr tree)))))

(define table (make-weak-key-hash-table))
(define guardian (make-guardian))

(define kept
  (filter-map (lambda (i)
                (let ((key (list i)))
                  (hashq-set! table key (number->string (expt 3 (modulo i 100))))
                  (guardian key)
                  (and (zero? (modulo i 10)) key)))
              (iota 5000)))

(define threads
  (map (lambda (depth) (call-with-new-thread (lambda () (size (tree depth))))) '(14 15 16)))

(write (map join-thread threads))
(gc)
(write (apply + (map (lambda (key) (string-length (hashq-ref table key))) kept)))
(write (< (hash-fold (lambda (key value count) (+ count 1)) 0 table) 1000))
(newline)
