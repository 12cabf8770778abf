// A pulse-width modulator: so little logic that starting Yosys is most of the work.
module top(input clk, input [5:0] duty, output reg pulse);
  reg [5:0] phase;
  always @(posedge clk) begin
    phase <= phase + 1;
    pulse <= phase < duty;
  end
endmodule
