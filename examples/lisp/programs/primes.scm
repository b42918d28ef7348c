; Sieves primes with lazy streams: closures and boxes, with old ones made to refer to new ones.
; The size is the number of primes.

(define count (size-argument 2500))

(define (lazy compute)
  (let ((result #f))
    (lambda ()
      (when compute
        (set! result (compute))
        (set! compute #f))
      result)))

(define (rest stream) ((cdr stream)))
(define (from n) (cons n (lazy (lambda () (from (+ n 1))))))

(define (without-multiples p stream)
  (if (= (remainder (car stream) p) 0)
      (without-multiples p (rest stream))
      (cons (car stream) (lazy (lambda () (without-multiples p (rest stream)))))))

(define (sieve stream)
  (cons (car stream) (lazy (lambda () (sieve (without-multiples (car stream) (rest stream)))))))

(do ((i 1 (+ i 1)) (primes (sieve (from 2)) (rest primes)) (total 0 (+ total (car primes))))
    ((= i count) (print "prime " count " is " (car primes) ", and those before it add up to " total)))
