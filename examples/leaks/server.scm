; A server with a planted leak, for docs/leaks.md. It runs in examples/lisp and in Guile.
; It should keep the latest hundred replies, and nothing else.

(define recent (make-vector 100 #f))
(define history '())
(define served 0)

(define (make-reply id)
  (vector id (string-append "reply-" (number->string id)) (make-vector 20 id)))

(define (serve-one!)
  (let ((reply (make-reply served)))
    (vector-set! recent (remainder served 100) reply)
    (set! history (cons reply history))
    (set! served (+ served 1))))

(define (serve count)
  (do ((i 0 (+ i 1))) ((= i count) served)
    (serve-one!)))
