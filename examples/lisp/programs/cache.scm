; Keeps the latest sessions in a ring, and a hash table keyed by their identity. Keys move while
; they are in the table, and objects die in middle age. The size is the number of requests.

(define requests (size-argument 400000))
(define capacity (+ 1 (quotient requests 20)))
(define ring (make-vector capacity #f))
(define notes (make-hash-table))
(define visits (make-hash-table))

(define (open-session! i)
  (let ((session (vector i (string-append "user-" (number->string (remainder (* i i) 101)))))
        (slot (remainder i capacity)))
    (hash-table-delete! notes (vector-ref ring slot))
    (vector-set! ring slot session)
    (hash-table-set! notes session (list i))))

(define (visit! session)
  (let ((user (string->symbol (vector-ref session 1)))
        (note (hash-table-ref/default notes session #f)))
    (unless (and note (= (car note) (vector-ref session 0))) (error "lost a session" session))
    (hash-table-set! notes session (cons (car note) note))
    (hash-table-set! visits user (+ 1 (hash-table-ref/default visits user 0)))))

(do ((i 0 (+ i 1))) ((= i requests))
  (open-session! i)
  (let ((session (vector-ref ring (remainder (* i 7919) capacity))))
    (when session (visit! session))))

(print (hash-table-count notes) " sessions, " (hash-table-count visits) " users")
(print "user-1 made " (hash-table-ref/default visits 'user-1 0) " visits")
