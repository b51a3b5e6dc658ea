//! A small HTTP service, with a thread for each connection: server PORT.
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Result, Write};
use std::net::{TcpListener, TcpStream};

#[inline(never)]
fn handle(mut stream: &TcpStream) -> Result<()> {
    let items: BTreeMap<_, _> = (0..200).map(|i| (format!("item {}", i * 7919 % 200), i)).collect();
    let body = format!("{items:?}");
    stream.write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

fn serve(stream: TcpStream) -> Result<()> {
    for line in BufReader::new(&stream).lines() {
        if line?.is_empty() {
            handle(&stream)?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let port = std::env::args().nth(1).unwrap();
    for stream in TcpListener::bind(format!("127.0.0.1:{port}"))?.incoming() {
        std::thread::spawn(move || serve(stream?));
    }
    Ok(())
}
